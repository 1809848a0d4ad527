#pragma once

#include "ir/graph.h"

namespace treadle::core::cuda {

// A RowNorm that only a Dense reads joins it, if they may have few rows: then one kernel does both.
void join_norm_to_dense(Node& dense);

}  // namespace treadle::core::cuda
