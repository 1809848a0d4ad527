#pragma once

#include "cpu/isa_table.h"

namespace treadle::core::cpu {

struct FourierLoops {
  // Transforms x [length, real and imaginary, lanes], given a cosine and a sine for each root of unity. Returns the
  // result, which is in `x` or in `spare`.
  float* (*transform)(float* x, float* spare, const float* roots, int64_t length);
};

}  // namespace treadle::core::cpu
