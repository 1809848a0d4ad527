#pragma once

#include <functional>

#include "ir/graph.h"

namespace treadle::core::lower {

// Replaces each node that has an OpDef::decompose by simpler ops, in regions too, unless the back end `keeps` it.
// Quantised weights become float constants either way.
void decompose(Graph& graph, const std::function<bool(const Node&)>& keeps);

// Whether any node is of this op, in regions too.
bool has_op(const Graph& graph, OpHandle op);

}  // namespace treadle::core::lower
