#pragma once

#include "ir/graph.h"

namespace treadle::core::cpu {

// Rewrites a graph into the forms that the CPU's kernels run.
void lower_graph(Graph& graph);

}  // namespace treadle::core::cpu
