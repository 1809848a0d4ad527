#include "import/onnx/ops/shared.h"
#include "ops/checks.h"

namespace treadle::core::onnx {
namespace {

// The IR's unary op of the same name, whose parameters have ONNX's names and defaults.
Values unary(Builder& b, SourceNode& n) {
  const Activation defaults = default_activation(*find_unary(n.op_type()));
  return {b.op(n.op_type(), {n.in(0)},
               {{"alpha", n.real("alpha", defaults.alpha)}, {"beta", n.real("beta", defaults.beta)}})};
}

Values selu(Builder& b, SourceNode& n) {
  return {b.op(
      "Elu", {n.in(0)},
      {{"alpha", n.real("alpha", 1.67326319217681884765625)}, {"beta", n.real("gamma", 1.05070102214813232421875)}})};
}

Values celu(Builder& b, SourceNode& n) {
  Value* x = n.in(0);
  const double alpha = n.real("alpha", 1);
  return {where(b, less(b, x, scalar_like(b, x, 0)), mul(b, b.op("Expm1", {div(b, x, alpha)}), alpha), x)};
}

Values gelu(Builder& b, SourceNode& n) {
  return {b.op(n.choice("approximate", {"none", "tanh"}) == 0 ? "Gelu" : "GeluTanh", {n.in(0)})};
}

Values shrink(Builder& b, SourceNode& n) {
  Value* x = widened(b, n.in(0));
  const double bias = n.real("bias", 0), bound = n.real("lambd", 0.5);
  Value* above = where(b, less(b, scalar_like(b, x, bound), x), sub(b, x, bias), scalar_like(b, x, 0));
  return {cast(b, where(b, less(b, x, scalar_like(b, x, -bound)), add(b, x, bias), above), n.in(0)->dtype())};
}

Values clip(Builder& b, SourceNode& n) {
  const auto bound = [&](std::string_view attribute, int input) {
    return n.has(attribute) ? scalar_like(b, n.in(0), n.real(attribute)) : as_scalar(b, n.optional(input));
  };
  return {clamp(b, n.in(0), bound("min", 1), bound("max", 2))};
}

Values is_inf(Builder& b, SourceNode& n) {
  Value* x = n.in(0);
  if (!n.flag("detect_negative", true)) x = clamp(b, x, scalar_like(b, x, 0), nullptr);
  if (!n.flag("detect_positive", true)) x = clamp(b, x, nullptr, scalar_like(b, x, 0));
  return {b.op("IsInf", {x})};
}

// Before opset 7, an attribute could align the second operand with any axis of the first.
Value* second_operand(Builder& b, const SourceNode& n) {
  Value* y = n.in(1);
  if (n.opset() >= 7 || !n.has("axis")) return y;
  const int rank = n.in(0)->rank();
  for (int last = normalize_axis(n.integer("axis"), rank) + n.in(1)->rank(); last < rank; ++last)
    y = unsqueeze(b, y, {-1});
  return y;
}

template <Binary kFunction>
Values binary(Builder& b, SourceNode& n) {
  Value* y = second_operand(b, n);
  return {b.op(op_name(kFunction), {n.in(0), kFunction == Binary::Div ? checked_divisor(b, y) : y})};
}

template <Binary kFunction>
Values swapped(Builder& b, SourceNode& n) {
  return {b.op(op_name(kFunction), {second_operand(b, n), n.in(0)})};
}

template <Binary kFunction>
Values variadic(Builder& b, SourceNode& n) {
  Value* total = n.in(0);
  for (Value* next : n.inputs(1)) total = b.op(op_name(kFunction), {total, next});
  return {total};
}

Values mean(Builder& b, SourceNode& n) { return {div(b, variadic<Binary::Add>(b, n)[0], n.input_count())}; }

Values power(Builder& b, SourceNode& n) {
  Value *base = n.in(0), *exponent = second_operand(b, n);
  const DType common = !is_float(base->dtype()) && is_float(exponent->dtype()) ? DType::f64 : base->dtype();
  return {cast(b, b.op("Pow", {cast(b, base, common), cast(b, exponent, common)}), base->dtype())};
}

Values prelu(Builder& b, SourceNode& n) {
  Value *x = n.in(0), *slope = n.in(1);
  // Before opset 7 a vector of slopes runs along the channels.
  if (n.opset() < 7 && slope->rank() == 1 && x->rank() > 1) slope = along_axis(b, slope, x, 1);
  return {b.op("PRelu", {x, slope})};
}

Values modulo(Builder& b, SourceNode& n) {
  return {b.op(n.flag("fmod") ? "Fmod" : "Mod", {n.in(0), checked_divisor(b, n.in(1))})};
}

Values bit_shift(Builder& b, SourceNode& n) {
  return {b.op(n.choice("direction", {"LEFT", "RIGHT"}) == 0 ? "ShiftLeft" : "ShiftRight", n.inputs())};
}

Values bitwise_not(Builder& b, SourceNode& n) { return {b.op("Not", n.inputs())}; }

constexpr OpEntry kEntries[] = {
    {"Abs", unary},
    {"Acos", unary},
    {"Acosh", unary},
    {"Add", binary<Binary::Add>},
    {"And", binary<Binary::And>},
    {"Asin", unary},
    {"Asinh", unary},
    {"Atan", unary},
    {"Atanh", unary},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<Binary::And>},
    {"BitwiseNot", bitwise_not},
    {"BitwiseOr", binary<Binary::Or>},
    {"BitwiseXor", binary<Binary::Xor>},
    {"Ceil", unary},
    {"Celu", celu},
    {"Clip", clip},
    {"Cos", unary},
    {"Cosh", unary},
    {"Div", binary<Binary::Div>},
    {"Elu", unary},
    {"Equal", binary<Binary::Equal>},
    {"Erf", unary},
    {"Exp", unary},
    {"Floor", unary},
    {"Gelu", gelu},
    {"Greater", swapped<Binary::Less>},
    {"GreaterOrEqual", swapped<Binary::LessOrEqual>},
    {"HardSigmoid", unary},
    {"HardSwish", unary},
    {"IsInf", is_inf},
    {"IsNaN", unary},
    {"LeakyRelu", unary},
    {"Less", binary<Binary::Less>},
    {"LessOrEqual", binary<Binary::LessOrEqual>},
    {"Log", unary},
    {"Max", variadic<Binary::Max>},
    {"Mean", mean},
    {"Min", variadic<Binary::Min>},
    {"Mish", unary},
    {"Mod", modulo},
    {"Mul", binary<Binary::Mul>},
    {"Neg", unary},
    {"Not", unary},
    {"Or", binary<Binary::Or>},
    {"PRelu", prelu},
    {"Pow", power},
    {"Reciprocal", unary},
    {"Relu", unary},
    {"Round", unary},
    {"Selu", selu},
    {"Shrink", shrink},
    {"Sigmoid", unary},
    {"Sign", unary},
    {"Sin", unary},
    {"Sinh", unary},
    {"Softplus", unary},
    {"Softsign", unary},
    {"Sqrt", unary},
    {"Sub", binary<Binary::Sub>},
    {"Sum", variadic<Binary::Add>},
    {"Swish", unary},
    {"Tan", unary},
    {"Tanh", unary},
    {"ThresholdedRelu", unary},
    {"Where", same_op},
    {"Xor", binary<Binary::Xor>},
};
const OpFamily kFamily("Elementwise", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
