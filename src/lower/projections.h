#pragma once

#include "ir/graph.h"

namespace treadle::core::lower {

// Dense nodes that project one tensor to queries, keys or values become one Dense and Slices of it, which
// fuse_attention() then reads in place. For one graph without its regions.
void merge_projections(Graph& graph);

}  // namespace treadle::core::lower
