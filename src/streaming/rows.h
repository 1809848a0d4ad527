#pragma once

#include "ir/graph.h"

namespace treadle::core::streaming {

// By input and by output, the axis of a dynamic dimension along which no element sees another.
struct RowAxes {
  std::vector<int> inputs, outputs;
};

// Empty unless the graph proves it. Calls that differ in that size alone can then be joined into one.
RowAxes find_row_axes(const Graph& graph);

}  // namespace treadle::core::streaming
