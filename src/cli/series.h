#pragma once

#include "cli/common.h"
#include "treadle/model.h"

namespace treadle::cli {

// A table of steps by features, as the one sequence of a batch for this input. `path` is for messages.
Tensor series_for(const Model& model, size_t input, const Tensor& table, const std::string& path);

}  // namespace treadle::cli
