#pragma once

#include <span>

#include "base/tensor.h"

// Weights that someone wrote down, as opposed to trained ones: masks, counters, box filters. Their sums over integers
// are exact in floats, and models rely on that, so they must not be scaled or transformed.
namespace treadle::core {

// Whether all are short binary fractions, and one is not zero.
bool are_round(std::span<const float> numbers);
bool are_round(const Tensor& numbers);

}  // namespace treadle::core
