#pragma once

#include "ir/graph.h"

namespace treadle::core::cpu {

// Before GroupNorm is decomposed: one that follows a convolution gets a kernel that takes the channels last, as the
// convolution leaves them. Its Transposes then cancel those around it.
void keep_channels_last(Node& node);

}  // namespace treadle::core::cpu
