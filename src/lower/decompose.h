#pragma once

#include <functional>

#include "ir/graph.h"

namespace treadle::core::lower {

// Replaces each node that has an OpDef::decompose by simpler ops, in regions too, unless the back end `keeps` it.
void decompose(Graph& graph, const std::function<bool(const Node&)>& keeps);

}  // namespace treadle::core::lower
