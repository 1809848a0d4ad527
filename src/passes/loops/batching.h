#pragma once

#include "passes/rewrite.h"

namespace treadle::core::passes {

// An input of a body's node, as the graph around the loop has it.
struct BatchedInput {
  Value* value;
  bool has_steps;  // along a new axis 0
};

// What `node` computes on every step, along a new axis 0; null if no op does that. Some input must have steps.
Value* batch(Site& at, const Node& node, const std::vector<BatchedInput>& inputs);

}  // namespace treadle::core::passes
