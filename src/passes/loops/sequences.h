#pragma once

#include "passes/loops/loop_edit.h"

namespace treadle::core::passes {

// Computes, outside a loop, what its body would compute on each of its first steps.
class Sequences {
 public:
  // `steps` is an outer integer of one element. Without it, only invariant values can be computed.
  Sequences(LoopEdit& loop, Value* steps);

  // Both give null if the value depends on the state, or on an op that cannot move.
  Value* invariant(Value* inner);
  // The steps lie along a new axis 0.
  Value* sequence(Value* inner);

 private:
  void lift_cone(Value* inner);
  Value* lifted(Value* inner);
  Value* lift(const Node& node);
  bool may_move(const Node& node, bool is_invariant) const;

  LoopEdit& loop_;
  Value* steps_;
  std::unordered_map<const Value*, Value*> lifted_;
};

// The first `count` steps of a sequence. Fails at run time if there are fewer.
Value* first_steps(Builder& b, Value* sequence, Value* count);
// The last step, or zeros if there is none; either way under an axis 0 of size 1. Needs the rank.
Value* last_step_or_zeros(Builder& b, Value* sequence);
// The sequence, if the node is the end of what last_step_or_zeros builds.
Value* sequence_of_last_step(const Node& node);
// Adds steps of zeros. The counts are integers of one element. Needs the rank.
Value* pad_steps(Builder& b, Value* sequence, Value* before, Value* after);

}  // namespace treadle::core::passes
