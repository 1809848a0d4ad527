#pragma once

#include <optional>

#include "passes/rewrite.h"

// What a mask says about which keys each query sees, read from the ops that compute it. It holds at every size.
namespace treadle::core::passes {

// A softmax gives no weight to a score that is this far below another.
inline constexpr double kHidingScore = -1e4;
// Adding any score to a number this low leaves the number as it is.
inline constexpr double kAbsorbingScore = -1e30;

// All of these must hold for a query to see a key.
struct Visibility {
  struct Mask {
    Value* value;  // bools
    Dims dims;     // of its view that broadcasts to the scores
    bool wanted;
  };

  bool causal = false;  // these two as in Attention
  int64_t window = 0;
  Value* lengths = nullptr;  // integers, one for each row of the batch
  std::vector<Mask> masks;

  bool depends_on_data() const { return lengths || !masks.empty(); }
  bool hides_nothing() const { return !causal && window == 0 && !depends_on_data(); }
};

// The few numbers that are all that a tensor can hold, in order; none if there may be many.
std::vector<double> levels_of(Value* value);

// When an element of `value`, which broadcasts to scores of these sizes, equals `level`.
std::optional<Visibility> read_visibility(Value* value, double level, const Dims& scores);

}  // namespace treadle::core::passes
