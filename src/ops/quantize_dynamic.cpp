// DynamicQuantize.
#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/compose.h"
#include "ops/quantize.h"

namespace treadle::core {
namespace {

constexpr float kSteps = 255;

void infer_dynamic(Inference& in) {
  require(in.dtype(0) == DType::f32, "expected float32, found {}", in.dtype(0));
  Type values = in.in(0).without_value();
  values.dtype = DType::u8;
  in.set(0, values);
  in.set(1, Type(DType::f32, {}));
  in.set(2, Type(DType::u8, {}));
}

void run_dynamic(Operands& op) {
  const std::span x(op.in(0).as<const float>(), op.in(0).count());
  float least = 0, most = 0;
  for (const float value : x) {
    least = std::isnan(value) ? value : std::min(least, value);
    most = std::max(most, value);
  }
  const Quantization found = dynamic_quantization(least, most);
  for (int64_t i = 0; i < std::ssize(x); ++i)
    op.out(0).set(i, std::nearbyint(x[i] / found.scale) + static_cast<float>(found.zero_point));
  op.out(1).set(0, found.scale);
  op.out(2).set(0, found.zero_point);
}

Values decompose_dynamic(Builder& b, const Node& node) {
  Value *x = node.input(0), *zero = scalar_like(b, x, 0);
  Value* least = clamp(b, b.op(op::ReduceMin, {x}), nullptr, zero);
  Value* most = clamp(b, b.op(op::ReduceMax, {x}), zero, nullptr);
  Value* scale = where(b, b.op(op::Equal, {least, most}), scalar_like(b, x, 1), div(b, sub(b, most, least), kSteps));
  Value* zero_point = quantize(b, b.op(op::Neg, {least}), scale, b.scalar(DType::u8, 0));
  return {quantize(b, x, scale, zero_point), scale, zero_point};
}

const OpRegistration kRegistration{
    {.name = op::DynamicQuantize, .infer = infer_dynamic, .reference = run_dynamic, .decompose = decompose_dynamic}};

}  // namespace

Quantization dynamic_quantization(float least, float most) {
  least = std::min(least, 0.F);
  most = std::max(most, 0.F);
  const float scale = least == most ? 1 : (most - least) / kSteps;
  const float zero_point = std::nearbyint(-least / scale);
  return {DType::u8, scale, zero_point > 0 ? static_cast<int32_t>(std::min(zero_point, kSteps)) : 0};
}

Values quantize_dynamically(Builder& b, Value* x) {
  return b.node(op::DynamicQuantize, {cast(b, x, DType::f32)}).outputs();
}

}  // namespace treadle::core
