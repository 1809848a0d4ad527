#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace treadle::core::lower {

// What the user's wish to keep some source nodes in float32 takes. A GEMM would round its operand, so the wish
// spreads to the nodes that read them, as far as the next GEMM.
struct Kept {
  Kept(const Graph& graph, const std::vector<std::string>& sources, const std::function<bool(const Node&)>& is_gemm);

  std::unordered_set<const Node*> nodes;
  std::unordered_set<const Value*> values;
};

}  // namespace treadle::core::lower
