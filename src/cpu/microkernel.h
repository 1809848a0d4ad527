#pragma once

#include <string_view>

#include "base/dtype.h"

namespace treadle::core::cpu {

// Describes the inner loop of a GEMM. Packing, blocking and the split over threads work from this.
struct Microkernel {
  std::string_view name;
  // The operands as the loop reads them, and what it adds their products in.
  DType input = DType::f32, weights = DType::f32, accumulator = DType::f32;
  // The register tile. Weights are packed into panels of `panel` columns; the last is padded to a multiple of `lanes`.
  int tile_rows = 1, lanes = 1, panel = 1;
  // A panel keeps `group` consecutive weights of a column together, and its depth is padded to `depth_step`.
  int group = 1, depth_step = 1;
  // Multiply-adds in one cycle, for each lane.
  int depth_per_cycle = 2;
  // Whether bias, residual and bounds are applied in registers. If not, it stores its accumulators as they are.
  bool fuses_epilogue = false;
};

}  // namespace treadle::core::cpu
