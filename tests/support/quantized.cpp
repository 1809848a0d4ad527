#include "support/quantized.h"

#include <cmath>

namespace treadle::core::test {

Value* rounded(Builder& b, Value* x, const Quantization& levels) { return levels.dequantize(b, levels.quantize(b, x)); }

Value* quantized_weights(Builder& b, const Shape& shape, int axis, DType dtype, bool is_symmetric) {
  const Tensor values = random_tensor(shape, shape.count(), DType::u8, 255).converted(dtype);
  Shape by_channel;
  for (int i = 0; i < shape.rank(); ++i) by_channel.push_back(i == axis ? shape[i] : 1);
  const Tensor scales(DType::f32, by_channel), zero_points(dtype, by_channel);
  for (int64_t i = 0; i < shape[axis]; ++i) {
    scales.set(i, std::ldexp(1, -7 - static_cast<int>(i % 3)));
    zero_points.set_int(i, (dtype == DType::u8 ? 128 : 0) + (is_symmetric ? 0 : i % 11 - 5));
  }
  return dequantize(b, b.constant(values), b.constant(scales), b.constant(zero_points));
}

Value* exact_bias(Builder& b, const Shape& shape) {
  const Tensor bias = random_tensor(shape, shape.count() + 1);
  for (int64_t i = 0; i < bias.count(); ++i) bias.set(i, std::round(bias.get(i) * 16) / 16);
  return b.constant(bias);
}

}  // namespace treadle::core::test
