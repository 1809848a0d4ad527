#pragma once

#include "vision/parser.h"

namespace treadle::core::vision {

// What a model's metadata says about running it on images.
struct SelfDescription {
  std::string source;  // for messages
  Settings settings;
  ClassNames class_names;
  bool is_ultralytics = false;
};

// Each is empty unless the metadata is of that kind.
std::optional<SelfDescription> read_ultralytics(const Model& model);
std::optional<SelfDescription> read_hugging_face(const Model& model);

}  // namespace treadle::core::vision
