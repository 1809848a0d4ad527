#pragma once

#include "ir/builder.h"

namespace treadle::core::keras {

// x / sqrt(max(the sum of its squares along `axes`, least))
Value* l2_normalize(Builder& b, Value* x, const Ints& axes, double least);

}  // namespace treadle::core::keras
