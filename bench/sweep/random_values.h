#pragma once

#include <algorithm>
#include <random>

#include "base/tensor.h"

namespace treadle::core {

inline Tensor random_values(const Shape& shape, float scale) {
  std::minstd_rand random(1);
  std::uniform_real_distribution<float> uniform(-scale, scale);
  Tensor tensor(DType::f32, shape);
  std::generate_n(tensor.as<float>(), tensor.count(), [&] { return uniform(random); });
  return tensor;
}

}  // namespace treadle::core
