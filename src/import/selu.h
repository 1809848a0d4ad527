#pragma once

#include "ops/math.h"

namespace treadle::core {

// As TensorFlow and Keras define it.
inline constexpr Activation kSelu{Unary::Elu, 1.6732632423543772, 1.0507009873554805};

}  // namespace treadle::core
