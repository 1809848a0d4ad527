#pragma once

#include <optional>

#include "ir/graph.h"

namespace treadle::core::streaming {

// The input symbol that the first recurrence steps along or, failing that, the only dynamic dimension along which some
// op has a window or is causal.
std::optional<Dim> find_time(const Graph& graph);

// The same or, failing that, the last dynamic dimension along which the model mixes its input, or else the last of all.
// Throws the reason if that can only be the batch, or if there are windows along two.
Dim require_time(const Graph& graph);

}  // namespace treadle::core::streaming
