#pragma once

#include "api/access.h"
#include "treadle/model.h"

namespace treadle::api {

struct ModelState {
  static ModelState& of(const Model& model) { return *model.state_; }
  Model to_public() && { return Model(std::move(*this)); }

  core::Model model;
  std::string path;
  bool is_optimized = false;
  bool has_exported_sizes = false;  // its inputs' sizes are the source's, not the user's
};

}  // namespace treadle::api
