#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "passes/rewrite.h"

namespace treadle::core::passes {

// A Loop taken apart. A rewrite changes its ports and its body, and then commits, which builds the new loop without
// the ports that have become idle. The body is the old node's own, so a rewrite that has changed it must commit.
// "Outer" values are those of the graph around the loop, and "inner" ones are the body's.
class LoopEdit {
 public:
  // An output is null once the loop need not produce it. Neighbours that share one are its parts along the last axis.
  struct Carried {
    Value *initial, *param, *next, *output;
  };
  struct Sliced {
    Value* sequence;
    bool reversed;
    Value* param;
  };
  struct Stacked {
    Value *element, *length;
    bool reversed;
    Value* output;
    // Makes the replacement of `output` from the stacked tensor, if that is not the tensor itself.
    std::function<Value*(Builder&, Value*)> finish;
  };
  // What an inner value changes with from iteration to iteration.
  enum Dependence : uint8_t { kNothing = 0, kIndex = 1, kSlices = 2, kState = 4 };

  explicit LoopEdit(Site& site);

  Site& at;
  Graph& body;
  Value* const index;
  Value* count;           // null if there is no bound
  Value* condition;       // these two are null if they always hold
  Value* next_condition;  // inner
  std::vector<Carried> carried;
  std::vector<Sliced> sliced;
  std::vector<Stacked> stacked;

  // Whether it takes exactly `count` iterations.
  bool is_counted() const { return count && !condition && !next_condition; }
  // The outer value behind an invariant parameter; null for any other value.
  Value* outer(const Value* inner) const;
  const Sliced* sliced_port(const Value* param) const;
  const Carried* carried_port(const Value* param) const;
  // A mask of Dependence. It describes the body as it was when first asked.
  int dependence(const Value* inner);
  // An outer copy of a value that depends on the index at most, as it is on iteration 0.
  Value* on_first_iteration(Value* inner);
  // The inner values that the outputs need, but for the `spared` outputs, where `given` values need nothing.
  std::unordered_set<const Value*> needed(const std::unordered_set<const Value*>& given = {},
                                          const Values& spared = {}) const;

  // These return the new parameter.
  Value* add_invariant(Value* value);
  Value* add_sliced(Value* sequence, bool reversed = false);
  // Redirects the uses of an inner value.
  void replace(Value* from, Value* to);
  // Gives an output from outside the loop, and sets it to null.
  void resolve(Value*& output, Value* value);
  // Returns true, for the rewrite to return.
  bool commit();

 private:
  void drop_idle_ports();
  void build();

  std::unordered_map<const Value*, Value*> invariants_, first_iteration_;
  std::unordered_map<const Value*, int> dependence_;
  Values replacements_;
};

// A rewrite of loops alone.
template <bool (*kRewrite)(LoopEdit&)>
bool on_loop(Site& at) {
  if (!at.node.is(op::Loop)) return false;
  LoopEdit loop(at);
  return kRewrite(loop);
}

}  // namespace treadle::core::passes
