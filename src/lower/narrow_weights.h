#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace treadle::core::lower {

// What a float value is made of, if it is a Dequantize of constant bytes that has at most been rearranged since.
struct NarrowWeights {
  Tensor values;  // int8 or uint8, in the value's shape
  // Float32, of one shape and the same rank. Along each axis, `block` neighbouring values share an element of them.
  Tensor scale, zero_point;
  Shape block;
  int64_t bits = 8;
  bool fp8 = false;

  static std::optional<NarrowWeights> of(const Value* value);

  // Whether the parameters vary along no axis but this one.
  bool is_per_channel(int axis) const;
  // The scale or the zero point for each position along that axis.
  std::vector<float> per_channel(const Tensor& parameter, int axis) const;
};

Tensor transposed(const Tensor& tensor, const Ints& perm);

}  // namespace treadle::core::lower
