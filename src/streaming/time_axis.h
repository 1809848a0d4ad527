#pragma once

#include <optional>

#include "ir/graph.h"

namespace treadle::core::streaming {

// The input symbol that the first recurrence steps along or, failing that, the only dynamic dimension along which some
// op has a window or is causal.
std::optional<Dim> find_time(const Graph& graph);

// The same or, for a model that treats each step alone, its first dynamic input's last dynamic dimension. Throws the
// reason if that can only be the batch.
Dim require_time(const Graph& graph);

}  // namespace treadle::core::streaming
