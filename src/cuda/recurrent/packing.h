#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/dtype.h"
#include "cuda/recurrent/tiling.cuh"

namespace treadle::core::cuda::recurrent {

// The row of a matrix for one gate of one unit; empty for a row of zeros.
using MatrixRows = std::function<std::span<const float>(int unit, int gate)>;

// Appends one block's part of a matrix, in the order in which product.cuh reads it.
void pack_block(const CellTiling& tiling, Precision precision, const Matrix& matrix, int block, const MatrixRows& rows,
                std::vector<uint32_t>& words);

}  // namespace treadle::core::cuda::recurrent
