#pragma once

#include <optional>

#include "ir/graph.h"

namespace treadle::core::streaming {

// By input and by output, the axis of a dynamic dimension along which no element sees another.
struct RowAxes {
  std::vector<int> inputs, outputs;
};

// Empty unless the graph proves it. Calls that differ in that size alone can then be joined into one.
RowAxes find_row_axes(const Graph& graph);

// The same for a given dimension, with -1 for a port that all rows share.
std::optional<RowAxes> follow_rows(const Graph& graph, const Dim& rows);

}  // namespace treadle::core::streaming
