#pragma once

#include "ir/graph.h"

namespace treadle::core::cuda {

// Whether the GPU has a kernel for this Attention or Rotary node of `model`, which is the outermost graph.
bool keeps_attention(const Node& node, const Graph& model);

// As lower::fuse_attention, with heads padded to the sizes that the kernels take.
void fuse_attention(Graph& graph);

// As lower::cache_in_loops, for the heads that the kernels take.
void cache_in_loops(Graph& graph, DType dtype);

}  // namespace treadle::core::cuda
