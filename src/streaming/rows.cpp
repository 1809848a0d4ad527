#include "streaming/rows.h"

#include <algorithm>

#include "streaming/time_axis.h"

namespace treadle::core::streaming {
namespace {

bool find_axes(const Values& values, const Dim& rows, std::vector<int>& axes) {
  for (const Value* value : values) {
    const Dims dims = value->type.shape.value_or(Dims());
    if (std::ranges::count(dims, rows) != 1) return false;
    axes.push_back(static_cast<int>(std::ranges::find(dims, rows) - dims.begin()));
  }
  return true;
}

// Rows are steps of a stream that carries nothing.
bool are_apart(const Graph& graph, const Dim& rows) {
  try {
    return find_carriers(graph, rows).empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

RowAxes find_row_axes(const Graph& graph) {
  if (graph.param_count() == 0) return {};
  for (const Dim& rows : graph.param(0)->type.shape.value_or(Dims())) {
    RowAxes axes;
    if (!rows.is_constant() && find_axes(graph.params(), rows, axes.inputs) &&
        find_axes(graph.results(), rows, axes.outputs) && are_apart(graph, rows))
      return axes;
  }
  return {};
}

}  // namespace treadle::core::streaming
