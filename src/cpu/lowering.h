#pragma once

#include "runtime/backend.h"

namespace treadle::core::cpu {

// Rewrites a graph into the forms that the CPU's kernels run.
void lower_graph(Graph& graph, const BackendOptions& options);

}  // namespace treadle::core::cpu
