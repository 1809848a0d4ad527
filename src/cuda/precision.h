#pragma once

#include <unordered_set>

#include "cuda/target.h"

namespace treadle::core::cuda {

// The values, regions included, whose rounding could change an integer, a size or which way control flows.
std::unordered_set<const Value*> find_exact_values(const Graph& graph);

// Applies the target's precision to a graph that computes in float32. Nodes that give exact values are marked so in the
// target. In fp16 and bf16, a tensor becomes narrow only if a NarrowOp reads or writes it, directly or through ops that
// merely move data; all other arithmetic stays in float32, between Casts that join elementwise groups.
void apply_precision(Graph& graph, Target& target);

}  // namespace treadle::core::cuda
