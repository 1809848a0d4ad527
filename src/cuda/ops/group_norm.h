#pragma once

#include "ir/graph.h"

namespace treadle::core::cuda {

// Whether it is a GroupNorm among convolutions, which then keep their tensors channels last throughout.
bool keeps_group_norm(const Node& node);

}  // namespace treadle::core::cuda
