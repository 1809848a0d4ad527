#pragma once

#include "cli/table.h"
#include "treadle/model.h"

namespace treadle::cli {

// A table of steps by features, as the one sequence of a batch for this input.
Tensor series_for(const Model& model, size_t input, const Table& table);
// Whether a number that was `given` has survived as the `stored` element of this dtype.
bool holds(DType dtype, double stored, double given);

}  // namespace treadle::cli
