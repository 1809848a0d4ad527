#pragma once

#include "streaming/split.h"

namespace treadle::core::streaming {

// How the rows of a call can be streams of their own.
struct Batch {
  Dim rows;
  // The axis of the rows, by input, output and state; -1 where they share it.
  std::vector<int> inputs, outputs;
  Ints states;
  // Whether every state has rows, and no other size that may change. Streams then keep records of one layout.
  bool has_records = false;
  std::vector<Tensor> row_of_state;  // if so, zeros with one row
};

// Nothing unless the graphs prove that no row sees another. `step` is the split's, or the model that stands for it.
std::optional<Batch> find_batch(const Split& split, const Model& step);

// The start, with an int64 [rows] of the records' addresses after its inputs. It writes the states there.
Model start_in_records(const Split& split, const Batch& batch);
// A step without its states, but with two such vectors after its other inputs: it reads from the first records and
// writes to the second. After the model's outputs comes a bool [rows] that flags states that are not finite.
Model step_in_records(const Split& split, const Model& step, const Batch& batch);

}  // namespace treadle::core::streaming
