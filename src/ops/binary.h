#pragma once

#include "base/tensor.h"
#include "ops/math.h"

namespace treadle::core {

// result[k] = function(a[i], b[j]), exactly as the op's reference kernel computes it.
void combine(Binary function, const View& a, int64_t i, const View& b, int64_t j, const View& result, int64_t k);

}  // namespace treadle::core
