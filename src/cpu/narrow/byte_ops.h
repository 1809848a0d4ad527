#pragma once

#include <array>

#include "cpu/kernel.h"
#include "cpu/narrow/routines.h"

namespace treadle::core::cpu {

// A MatMul of two run-time tensors, a Softmax or a Resize, with the Dequantize nodes before it and the Quantize after
// it folded in. The attributes and the other inputs are the plain op's.
struct ByteOp {
  // Both operands are bytes, and of equal rank.
  static constexpr OpHandle kMatMul{"QuantizedMatMul"};
  // Along the last axis, to bytes.
  static constexpr OpHandle kSoftmax{"QuantizedSoftmax"};
  // From floats to bytes.
  static constexpr OpHandle kResize{"QuantizedResize"};

  std::array<Levels, 2> inputs;
  Levels output;

  static ByteOp of(const Node& node);
};

void fold_conversions(Graph& graph, const Routines& routines);

}  // namespace treadle::core::cpu
