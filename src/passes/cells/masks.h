#pragma once

#include "passes/loops/sequences.h"

// The selects by which a loop's body makes some rows skip a step.
namespace treadle::core::passes {

// An inner value with a flag for each row, or one for all. The rows take the step where it is set, unless negated.
struct Mask {
  Value* flags = nullptr;
  bool is_negated = false;

  bool operator==(const Mask&) const = default;
};

// `taken` in the rows of the mask, and `otherwise` in the others. Null stands for zeros.
struct Select {
  Mask mask;
  Value *taken, *otherwise;
};

// Each reading of a Where, or of products by a mask of zeros and ones, as a select.
std::vector<Select> selects_of(LoopEdit& loop, Value* value);
// The reading with this mask.
std::optional<Select> select_by(LoopEdit& loop, Value* value, const Mask& mask);

// The outer lengths, if the mask is `index < lengths`.
Value* lengths_of(LoopEdit& loop, const Mask& mask);
// The mask on every step, as bool [T, N]; null if it depends on the state.
Value* mask_sequence(LoopEdit& loop, Sequences& sequences, const Mask& mask);

// The length of the loop's sequences, if it stops short of that only once every row has reached its own length, so
// that the other iterations would change nothing. TensorFlow's dynamic_rnn does so.
Value* steps_without_early_stop(LoopEdit& loop, const Mask& mask, Value* lengths);

// Whether the `needed` values are the same whatever `value` holds in the rows that the mask leaves out.
bool is_masked_out(LoopEdit& loop, const Value* value, const Mask& mask,
                   const std::unordered_set<const Value*>& needed);

}  // namespace treadle::core::passes
