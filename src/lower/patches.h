#pragma once

#include "ir/graph.h"

namespace treadle::core::lower {

// Before fuse_gemms(). A Conv that cuts an image of a few channels into large, disjoint patches, as a vision
// transformer does, becomes a Transpose and a MatMul.
void multiply_patches(Graph& graph, int64_t max_channels);

}  // namespace treadle::core::lower
