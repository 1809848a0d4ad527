#pragma once

#include "ir/builder.h"

// Random numbers are a pure function of a generator's state. Only RandomState differs from run to run, so it alone
// must not be folded, merged with its like or moved out of a loop.
namespace treadle::core {

namespace op {
inline constexpr OpHandle Random{"Random"};
inline constexpr OpHandle RandomState{"RandomState"};
}  // namespace op

// Whether the node is a RandomState, or holds one in a region.
bool draws_random_state(const Node& node);

// A state that is new whenever it is reached. `seed` is the source node's own.
Value* fresh_random_state(Builder& b, int64_t seed);

// Floats in [0, 1), or unsigned integers of which every bit is random.
Value* random_uniform(Builder& b, Value* shape, Value* state, DType dtype);
// Truncated, no number lies further than 2 from 0.
Value* random_normal(Builder& b, Value* shape, Value* state, DType dtype, bool is_truncated = false);
// For each row of logits [N, classes], `count` classes as int64 [N, count].
Value* random_classes(Builder& b, Value* logits, Value* count, Value* state);

}  // namespace treadle::core
