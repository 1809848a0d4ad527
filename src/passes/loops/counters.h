#pragma once

#include <optional>

#include "passes/loops/loop_edit.h"

namespace treadle::core::passes {

// An integer that is start + step * iteration. Outer values of unknown contents appear in `start` as symbols of either
// sign, so starts may only be compared as written.
struct Counter {
  Dim start;
  int64_t step = 0;

  bool operator==(const Counter&) const = default;
};

// Reads inner and outer values of one element as counters.
class Counters {
 public:
  explicit Counters(LoopEdit& loop) : loop_(loop) {}

  std::optional<Counter> of(Value* value) { return read(value, 0); }

 private:
  std::optional<Counter> read(Value* value, int depth);
  std::optional<Counter> read_arithmetic(const Node& node, int depth);

  LoopEdit& loop_;
  std::unordered_map<const Value*, Dim> unknowns_;
};

// Whether an outer integer of one element is provably at most `bound`.
bool is_at_most(Value* value, const Dim& bound);

}  // namespace treadle::core::passes
