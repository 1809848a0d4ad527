#include "calibration/weights.h"

#include "ops/fp8.h"
#include "ops/quantize.h"

namespace treadle::core::calibration {

QuantizedWeights::QuantizedWeights(const Tensor& weights, int first, int last, bool fp8)
    : values(fp8 ? DType::u8 : DType::i8, weights.shape), fp8(fp8) {
  Shape shape;
  for (int axis = 0; axis < weights.rank(); ++axis)
    shape.push_back(axis >= first && axis < last ? weights.shape[axis] : 1);
  scales = Tensor(DType::f32, shape);
  const int64_t channels = shape.count(), inner = weights.shape.count(last, weights.rank());
  const auto for_elements = [&](const auto& visit) {
    for (int64_t index = 0, count = weights.count(); index < count;) {
      for (float& scale : std::span(scales.as<float>(), channels)) {
        for (int64_t i = 0; i < inner; ++i) visit(index++, scale);
      }
    }
  };
  const auto* from = weights.as<const float>();
  for_elements([&](int64_t index, float& scale) { scale = std::max(scale, std::abs(from[index])); });
  for (float& scale : std::span(scales.as<float>(), channels))
    scale = std::max(scale / (fp8 ? kFp8Max : 127), kLeastScale);
  for_elements([&, to = values.as<uint8_t>()](int64_t index, float scale) {
    const float steps = from[index] / scale;
    to[index] = fp8 ? float_to_fp8(steps) : static_cast<uint8_t>(static_cast<int>(steps + std::copysign(0.5F, steps)));
  });
}

Value* QuantizedWeights::dequantize(Builder& b, bool rounds_input) const {
  return b.op(op::Dequantize, {b.constant(values), b.constant(scales), b.scalar(values.dtype, 0)},
              {{"fp8", fp8}, {"rounds_input", rounds_input}});
}

float QuantizedWeights::at(int64_t index, int64_t channel) const {
  const float steps = fp8 ? fp8_to_float(values.as<uint8_t>()[index]) : static_cast<float>(values.as<int8_t>()[index]);
  return steps * scales.as<float>()[channel];
}

InputChannels::InputChannels(const Node& layer) {
  const Shape& shape = layer.input(1)->constant()->shape;
  const int axis = layer.is(op::Conv) ? 1 : 0;
  run = shape.count(axis + 1, shape.rank());
  channels = shape[axis];
  group_size = shape.count() / (layer.is(op::Conv) ? layer.attrs.integer("groups") : 1);
}

}  // namespace treadle::core::calibration
