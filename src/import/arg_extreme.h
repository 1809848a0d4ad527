#pragma once

#include <cmath>

#include "ops/compose.h"

namespace treadle::core {

// The operand with which ArgMax or ArgMin answers as TensorFlow's do. They pass over NaN, which NumPy's would pick.
inline Value* without_nan(Builder& b, Value* x, std::string_view search) {
  if (!is_float(x->dtype())) return x;
  return where(b, b.op(op::IsNaN, {x}), scalar_like(b, x, search == op::ArgMax.name ? -HUGE_VAL : HUGE_VAL), x);
}

}  // namespace treadle::core
