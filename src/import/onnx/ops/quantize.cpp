#include "import/onnx/ops/quantize.h"

#include <cmath>
#include <functional>
#include <numbers>

namespace treadle::core::onnx {
namespace {

Value* saturated(Builder& b, Value* x, const ElementType& type) {
  return clamp(b, x, scalar_like(b, x, type.lowest()), scalar_like(b, x, type.highest()));
}

// To a multiple of the spacing of a narrow float's values around x. An exponent that is off by one next to a power
// of two gives the same result.
Value* round_mantissa(Builder& b, Value* x, const ElementType& type) {
  Value* exponent = b.op("Floor", {div(b, b.op("Log", {b.op("Abs", {x})}), std::numbers::ln2)});
  exponent = clamp(b, exponent, scalar_like(b, x, 1 - type.exponent_bias), scalar_like(b, x, type.exponent_bias + 2));
  // Rounding makes the power exact, whatever a device's Pow does.
  Value* steps = b.op("Round", {b.op("Pow", {scalar_like(b, x, 2), add(b, exponent, type.exponent_bias - 1)})});
  Value* spacing = mul(b, steps, std::ldexp(1, 1 - type.exponent_bias - type.mantissa_bits));
  return mul(b, b.op("Round", {div(b, x, spacing)}), spacing);
}

Value* quantize_to(Builder& b, Value* x, Value* scale, Value* zero_point, const ElementType& type, bool saturate) {
  Value* y = widened(b, div(b, x, cast(b, scale, x->dtype())));
  if (!is_float(type.dtype)) y = b.op("Round", {y});
  if (zero_point) y = add(b, y, cast(b, zero_point, y->dtype()));
  return is_float(type.dtype) ? round_to(b, y, type, saturate) : cast(b, saturated(b, y, type), type.dtype);
}

// Calls `apply` with inputs 0 to 2 shaped to broadcast together, whether the parameters are per tensor, axis or block.
Value* with_parameters(Builder& b, const SourceNode& n, const std::function<Value*(Value*, Value*, Value*)>& apply) {
  Value *x = n.in(0), *scale = n.in(1), *zero_point = n.optional(2);
  const int64_t block = n.integer("block_size", 0);
  if (block <= 0)
    return apply(x, per_axis(b, scale, x, n.integer("axis", 1)), per_axis(b, zero_point, x, n.integer("axis", 1)));

  const int axis = normalize_axis(n.integer("axis", 1), x->rank());
  Value *size = axis_size(b, x, axis), *blocks = axis_size(b, scale, axis);
  Value* whole = pad_axes(b, x, b.integer(0), sub(b, mul(b, blocks, b.integer(block)), size), b.ints({axis}));
  Value* y = apply(split_axis(b, whole, axis, {blocks, b.integer(block)}), unsqueeze(b, scale, {axis + 1}),
                   zero_point ? unsqueeze(b, zero_point, {axis + 1}) : nullptr);
  return slice_between(b, merge_axes(b, y, axis), axis, b.integer(0), size);
}

// The left operand of a product has a parameter per row.
Value* per_row(Builder& b, Value* parameter, Value* x) {
  return parameter && parameter->rank() > 1 ? parameter : per_axis(b, parameter, x, -2);
}

// On the fast float32 kernels, in which a sum of up to 256 products of bytes is exact.
Values matmul_integer(Builder& b, SourceNode& n) {
  constexpr int64_t kExactDepth = 256, kMostPieces = 128;
  const Dim depth = n.in(1)->type.has_rank() && n.in(1)->rank() >= 2 ? n.in(1)->type.dim(-2) : Dim(0);
  const bool splits = depth.is_constant() && depth.value() > 0 && depth.value() <= kExactDepth * kMostPieces &&
                      n.in(0)->type.has_rank() && n.in(0)->rank() > 0 && n.in(0)->dims().back() == depth;
  const DType dtype = splits ? DType::f32 : DType::i32;
  Value* x = centered(b, n.in(0), per_row(b, n.optional(2), n.in(0)), dtype);
  Value* weights = centered(b, n.in(1), n.optional(3), dtype);
  if (!splits) return {b.op("MatMul", {x, weights})};
  Value* sum = nullptr;
  for (int64_t first = 0; first < depth.value(); first += kExactDepth) {
    const auto piece = [&](Value* whole, int axis) { return slice(b, whole, axis, first, first + kExactDepth); };
    Value* part = cast(b, b.op("MatMul", {piece(x, -1), piece(weights, -2)}), DType::i32);
    sum = sum ? add(b, sum, part) : part;
  }
  return {sum};
}

Value* convolve_centered(Builder& b, const SourceNode& n, int weights, int first_zero, int second_zero, DType dtype,
                         Value* bias) {
  Value* x = centered(b, n.in(0), as_scalar(b, n.optional(first_zero)), dtype);
  return convolve(b, n, x, centered(b, n.in(weights), per_axis(b, n.optional(second_zero), n.in(weights), 0), dtype),
                  bias);
}

// Sums of products of bytes are exact in float64, and not in float32.
Values conv_integer(Builder& b, SourceNode& n) {
  return {cast(b, convolve_centered(b, n, 1, 2, 3, DType::f64, nullptr), DType::i32)};
}

// From sums of products of centred integers to the output's scale and zero point, inputs 6 and 7.
Value* requantize(Builder& b, const SourceNode& n, Value* sums, Value* left_scale, Value* right_scale) {
  Value* ratio = div(b, mul(b, widened(b, left_scale), widened(b, right_scale)), widened(b, as_scalar(b, n.in(6))));
  return quantize_to(b, mul(b, sums, ratio), scalar_like(b, sums, 1), as_scalar(b, n.in(7)), n.input_type(7), true);
}

Values qlinear_conv(Builder& b, SourceNode& n) {
  Value* sums = convolve_centered(b, n, 3, 2, 5, DType::f32, n.optional(8) ? cast(b, n.in(8), DType::f32) : nullptr);
  n.set_output_type(n.input_type(7));
  return {requantize(b, n, sums, as_scalar(b, n.in(1)), per_axis(b, n.in(4), sums, 1))};
}

Values qlinear_matmul(Builder& b, SourceNode& n) {
  Value* sums = b.op("MatMul", {centered(b, n.in(0), per_row(b, n.in(2), n.in(0)), DType::f32),
                                centered(b, n.in(3), n.in(5), DType::f32)});
  n.set_output_type(n.input_type(7));
  return {requantize(b, n, sums, per_row(b, n.in(1), n.in(0)), n.in(4))};
}

constexpr OpEntry kEntries[] = {
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", [](Builder& b, SourceNode& n) { return quantize_dynamically(b, n.in(0)); }},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", qlinear_conv, "Sums in float32, so a result next to a rounding boundary can be off by one"},
    {"QLinearMatMul", qlinear_matmul, "As QLinearConv"},
    {"QuantizeLinear", quantize_linear},
};
const OpFamily kFamily("Quantisation", kEntries);

}  // namespace

Value* round_to(Builder& b, Value* x, const ElementType& type, bool saturate) {
  x = widened(b, x);
  if (!is_float(type.dtype)) return cast(b, saturated(b, b.op("Round", {x}), type), type.dtype);
  Value* y = round_mantissa(b, x, type);
  if (saturate || type.specials == ElementType::Specials::none) return cast(b, saturated(b, y, type), type.dtype);
  Value* overflow = mul(b, y, type.specials == ElementType::Specials::ieee ? INFINITY : NAN);
  return cast(b, where(b, less(b, scalar_like(b, y, type.highest()), b.op("Abs", {y})), overflow, y), type.dtype);
}

Value* centered(Builder& b, Value* x, Value* zero_point, DType dtype) {
  x = cast(b, x, dtype);
  return zero_point ? sub(b, x, cast(b, zero_point, dtype)) : x;
}

Value* dequantize(Builder& b, Value* x, Value* scale, Value* zero_point) {
  return mul(b, centered(b, x, zero_point, DType::f32), cast(b, scale, DType::f32));
}

Value* quantize(Builder& b, Value* x, Value* scale, Value* zero_point, DType fallback) {
  return quantize_to(b, x, scale, zero_point, element_type(zero_point ? zero_point->dtype() : fallback), true);
}

Value* per_axis(Builder& b, Value* parameter, Value* x, int64_t axis) {
  if (!parameter || product(parameter->dims()) == 1) return as_scalar(b, parameter);
  return along_axis(b, parameter, x, axis);
}

Values quantize_linear(Builder& b, SourceNode& n) {
  const int64_t stated = n.integer("output_dtype", 0), precision = n.integer("precision", 0);
  const ElementType& type = n.optional(2) ? n.input_type(2)
                            : stated != 0 ? element_type(stated)
                                          : element_type(DType::u8);
  require(type.is_narrow() || is_integer(type.dtype), "it cannot quantise to {}", type.name);
  n.set_output_type(type);
  return {with_parameters(b, n, [&](Value* x, Value* scale, Value* zero_point) {
    x = cast(b, x, precision != 0 ? element_type(precision).dtype : scale->dtype());
    return quantize_to(b, x, scale, zero_point, type, n.flag("saturate", true));
  })};
}

Values dequantize_linear(Builder& b, SourceNode& n) {
  const int64_t stated = n.integer("output_dtype", 0);
  const ElementType& type = stated != 0 ? element_type(stated) : element_type(n.in(1)->dtype());
  n.set_output_type(type);
  return {
      cast(b,
           with_parameters(
               b, n, [&](Value* x, Value* scale, Value* zero_point) { return dequantize(b, x, scale, zero_point); }),
           type.dtype)};
}

Values quantize_dynamically(Builder& b, Value* x) {
  Value* zero = scalar_like(b, x, 0);
  Value *low = clamp(b, b.op("ReduceMin", {x}), nullptr, zero), *high = clamp(b, b.op("ReduceMax", {x}), zero, nullptr);
  Value* scale = where(b, equals(b, low, high), scalar_like(b, x, 1), div(b, sub(b, high, low), 255.0));
  Value* zero_point = round_to(b, div(b, b.op("Neg", {low}), scale), element_type(DType::u8));
  return {quantize(b, x, scale, zero_point, DType::u8), scale, zero_point};
}

}  // namespace treadle::core::onnx
