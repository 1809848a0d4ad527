#pragma once

#include "ir/graph.h"

namespace treadle::core::lower {

// After fuse_gemms(). A FusedConv of two tensors joined along their channels becomes one of each, the first as the
// second's residual, where that moves less data than the Concat does.
void split_joined_inputs(Graph& graph);

}  // namespace treadle::core::lower
