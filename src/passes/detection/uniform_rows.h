#pragma once

#include <optional>

#include "ops/control_flow.h"

namespace treadle::core::passes {

// Whether the loop runs exactly `count` times, in order, and stacks one row for each iteration.
bool maps_rows(const Node& loop, const Dim& count);

// If the value has `rows` rows that are provably one constant, that row, with a first axis of 1.
std::optional<Tensor> uniform_row(const Value* value, const Dim& rows);

}  // namespace treadle::core::passes
