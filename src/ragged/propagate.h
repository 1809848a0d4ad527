#pragma once

#include "ragged/batching.h"
#include "ragged/step.h"

namespace treadle::core::ragged {

struct Propagation {
  Layouts layouts;
  std::vector<std::string> reasons;
};

// Carries the rows' lengths from the inputs as far as the ops allow, and adds masks and lengths to the graph where they
// are needed. Given `batching.rows`, adds to its lengths, keys, padded sizes, checks and tensors.
Propagation propagate(Graph& graph, Batching& batching);

}  // namespace treadle::core::ragged
