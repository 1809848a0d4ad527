#pragma once

#include "ir/model.h"

namespace treadle::core::streaming {

// A model in two parts, for running it a chunk at a time.
struct Split {
  // From the model's inputs to the initial state.
  Model start;
  // From the inputs that are not initial and then the state, to its outputs and then the next state.
  Model step;
  // By input: whether only `start` reads it.
  std::vector<bool> is_initial;
};

// Throws the reason if the chunks would not give the results of the whole.
Split split(const Model& model);

}  // namespace treadle::core::streaming
