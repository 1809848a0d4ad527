#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace treadle::core::passes {

// Finds nodes that compute the same thing. It is shown one graph's nodes, in order.
class CommonCode {
 public:
  // An earlier node that `node` repeats; otherwise null, and `node` is remembered.
  Node* find_or_add(Node& node);

 private:
  std::unordered_multimap<size_t, Node*> seen_;
};

}  // namespace treadle::core::passes
