#pragma once

#include <string_view>

#include "ir/graph.h"

namespace treadle::core::cpu {

// Chain(x, residual?) runs its region: FusedConv and FusedPool nodes, each of which reads the one before. Only the
// last may have a residual.
inline constexpr std::string_view kChain = "Chain";
inline constexpr size_t kMaxLinks = 3;

// Joins a depthwise convolution or a pool to the convolution before it, and a depthwise convolution to the pointwise
// one after it, where what passes between them may be too large for the cache.
void join_chains(Graph& graph);

}  // namespace treadle::core::cpu
