#pragma once

#include <optional>

#include "ir/graph.h"

// Follows time through a graph, to prove that running it a chunk at a time gives the same results.
namespace treadle::core::streaming {

// The input symbol that the first recurrence steps along or, failing that, the free axis of the first convolution
// with only one.
std::optional<Dim> find_time(const Graph& graph);

struct Carrier {
  Node* node;    // a recurrent op, a loop or a causal convolution
  int axis = 0;  // of a convolution's input
};

// The nodes that must carry state from chunk to chunk. Throws the reason if that would not be enough.
std::vector<Carrier> find_carriers(const Graph& graph, const Dim& time);

}  // namespace treadle::core::streaming
