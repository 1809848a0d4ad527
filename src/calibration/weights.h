#pragma once

#include "ir/builder.h"

namespace treadle::core::calibration {

// Of a tensor of zeros. The product of two is still far from subnormal.
inline constexpr float kLeastScale = 0x1p-50F;

// Float32 weights rounded to int8 or to fp8 codes, with a scale for each position along some axes.
struct QuantizedWeights {
  // The scales vary along the axes [first, last).
  QuantizedWeights(const Tensor& weights, int first, int last, bool fp8);

  Value* dequantize(Builder& b, bool rounds_input = false) const;
  float at(int64_t index, int64_t channel) const;

  Tensor values, scales;
  bool fp8;
};

// The input channel that each run of a Conv's or a MatMul's weights reads.
struct InputChannels {
  explicit InputChannels(const Node& layer);

  int64_t of(int64_t index) const { return index / group_size * channels + index / run % channels; }

  int64_t run, channels, group_size;  // the last two are of one group
};

}  // namespace treadle::core::calibration
