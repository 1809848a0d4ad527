#pragma once

#include "passes/rewrite.h"

namespace treadle::core::passes {

// Says of each loop in the graph, and in its regions, why it is no cell.
void explain_loops(Graph& graph, Remarks& remarks);

}  // namespace treadle::core::passes
