#pragma once

#include <optional>

#include "ir/builder.h"

// The outputs of an LSTM, GRU or RNN node, from matmuls and elementwise ops.
namespace treadle::core {

Values cell_as_loops(Builder& b, const Node& node);
// With no loop. Nothing unless the node takes one step in one direction, from given states and with no mask or lengths.
std::optional<Values> cell_as_one_step(Builder& b, const Node& node);

}  // namespace treadle::core
