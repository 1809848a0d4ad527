#pragma once

#include "calibration/statistics.h"
#include "ops/quantize.h"

namespace treadle::core::calibration {

// How one layer is quantised.
struct Choice {
  bool fp8 = false;
  Quantization input;                      // of a GEMM
  std::shared_ptr<const Statistics> seen;  // of that input; may be null
};

// By layer; nothing for those that stay in floats.
using Choices = std::vector<std::optional<Choice>>;

Quantization levels_for(const Range& range, bool fp8);

// Puts Quantize and Dequantize around the chosen layers, as a model that came quantised has them.
void apply(Draft& draft, const Choices& choices);

}  // namespace treadle::core::calibration
