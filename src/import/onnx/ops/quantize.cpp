#include "import/onnx/ops/quantize.h"

#include <algorithm>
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

constexpr int kFloat8E4M3FN = 17;

bool is_zero(const Value* zero_point) {
  if (!zero_point) return true;
  const Tensor* known = zero_point->constant();
  return known && std::ranges::all_of(known->doubles(), [](double number) { return number == 0; });
}

// The importer holds narrow floats by value. This undoes the decoding, where it can, or else encodes them again.
Value* fp8_codes(Builder& b, Value* values) {
  const Node* decoding = values->producer(op::Dequantize);
  if (decoding && Quantization::of(*decoding) == Quantization{.fp8 = true}) return decoding->input(kQuantizeX);
  return quantize_fp8(b, values, scalar_like(b, values, 1));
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

// The left operand of a matmul has a parameter per row.
Value* per_row(Builder& b, Value* parameter, Value* x) {
  return parameter && parameter->rank() > 1 ? parameter : per_axis(b, parameter, x, -2);
}

// Sums of products of bytes are exact in float64. The passes find faster ways.
Value* centered(Builder& b, Value* x, Value* zero_point) {
  return dequantize(b, x, b.scalar(DType::f64, 1), zero_point);
}

Values matmul_integer(Builder& b, SourceNode& n) {
  Value* x = centered(b, n.in(0), per_row(b, n.optional(2), n.in(0)));
  return {cast(b, b.op(op::MatMul, {x, centered(b, n.in(1), n.optional(3))}), DType::i32)};
}

Values conv_integer(Builder& b, SourceNode& n) {
  Value* x = centered(b, n.in(0), as_scalar(b, n.optional(2)));
  Value* weights = centered(b, n.in(1), per_axis(b, n.optional(3), n.in(1), 0));
  return {cast(b, convolve(b, n, x, weights, nullptr), DType::i32)};
}

// The scale and the zero point of a QLinear op's output are its inputs 6 and 7.
Values qlinear_result(Builder& b, SourceNode& n, Value* y) {
  n.set_output_type(n.input_type(7));
  return {from_real(b, y, cast(b, as_scalar(b, n.in(6)), y->dtype()), as_scalar(b, n.in(7)), n.input_type(7))};
}

Values qlinear_conv(Builder& b, SourceNode& n) {
  Value* x = to_float(b, n.in(0), as_scalar(b, n.in(1)), as_scalar(b, n.in(2)));
  Value* weights = to_float(b, n.in(3), per_axis(b, n.in(4), n.in(3), 0), per_axis(b, n.in(5), n.in(3), 0));
  Value* bias = n.optional(8) ? to_float(b, n.in(8), mul(b, as_scalar(b, n.in(1)), n.in(4)), nullptr) : nullptr;
  return qlinear_result(b, n, convolve(b, n, x, weights, bias));
}

Values qlinear_matmul(Builder& b, SourceNode& n) {
  Value* x_scale = cast(b, per_row(b, n.in(1), n.in(0)), DType::f32);
  Value* x = to_real(b, n.in(0), x_scale, per_row(b, n.in(2), n.in(0)), n.input_type(0));
  Value* weights = to_real(b, n.in(3), cast(b, n.in(4), DType::f32), n.in(5), n.input_type(3));
  return qlinear_result(b, n, b.op(op::MatMul, {x, weights}));
}

// TensorRT's own nodes have no zero point, and a vector of scales lies along the first axis unless they name another.
template <bool kQuantizes>
Values tensorrt_fp8(Builder& b, SourceNode& n) {
  const ElementType& type = element_type(kFloat8E4M3FN);
  Value* scale = per_axis(b, n.in(1), n.in(0), n.integer("axis", 0));
  n.set_output_type(kQuantizes ? type : element_type(scale->dtype()));
  if (!kQuantizes) return {to_real(b, n.in(0), scale, nullptr, type)};
  return {from_real(b, n.in(0), cast(b, scale, n.in(0)->dtype()), nullptr, type)};
}

constexpr OpEntry kEntries[] = {
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", [](Builder& b, SourceNode& n) { return quantize_dynamically(b, n.in(0)); }},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", qlinear_conv, "Scales in float32, so a result next to a rounding boundary can be off by one"},
    {"QLinearMatMul", qlinear_matmul, "As QLinearConv"},
    {"QuantizeLinear", quantize_linear},
    {"trt.TRT_FP8DequantizeLinear", tensorrt_fp8<false>},
    {"trt.TRT_FP8QuantizeLinear", tensorrt_fp8<true>},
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

Value* to_real(Builder& b, Value* x, Value* scale, Value* zero_point, const ElementType& type) {
  if (type.number == kFloat8E4M3FN && is_zero(zero_point)) return dequantize_fp8(b, fp8_codes(b, x), scale);
  if (is_float(x->dtype())) {
    Value* centered = zero_point ? sub(b, x, cast(b, zero_point, x->dtype())) : x;
    return cast(b, mul(b, centered, cast(b, scale, x->dtype())), scale->dtype());
  }
  if (type.is_narrow() && x->constant() && x->rank() > 1) x = packed_constant(b, *x->constant(), type.narrow_bits);
  return dequantize(b, x, scale, zero_point);
}

Value* from_real(Builder& b, Value* x, Value* scale, Value* zero_point, const ElementType& type, bool saturate) {
  require(type.is_narrow() || is_integer(type.dtype), "it cannot quantise to {}", type.name);
  if (type.number == kFloat8E4M3FN && saturate && is_zero(zero_point))
    return dequantize_fp8(b, quantize_fp8(b, x, scale), b.scalar(type.dtype, 1));
  if (is_float(type.dtype)) {
    Value* y = widened(b, div(b, x, scale));
    return round_to(b, zero_point ? add(b, y, cast(b, zero_point, y->dtype())) : y, type, saturate);
  }
  Value* q = quantize(b, x, scale, zero_point ? zero_point : b.scalar(type.dtype, 0));
  return type.is_narrow() ? saturated(b, q, type) : q;
}

Value* to_float(Builder& b, Value* x, Value* scale, Value* zero_point) {
  return to_real(b, x, cast(b, scale, DType::f32), zero_point, element_type(x->dtype()));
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
  n.set_output_type(type);
  return {with_parameters(b, n, [&](Value* x, Value* scale, Value* zero_point) {
    x = cast(b, x, precision != 0 ? element_type(precision).dtype : scale->dtype());
    return from_real(b, x, cast(b, scale, x->dtype()), zero_point, type, n.flag("saturate", true));
  })};
}

Values dequantize_linear(Builder& b, SourceNode& n) {
  const int64_t stated = n.integer("output_dtype", 0);
  const ElementType& type = stated != 0 ? element_type(stated) : element_type(n.in(1)->dtype());
  n.set_output_type(type);
  const DType dtype = size_of(type.dtype) < size_of(n.in(1)->dtype()) ? n.in(1)->dtype() : type.dtype;
  Value* y = with_parameters(b, n, [&](Value* x, Value* scale, Value* zero_point) {
    return to_real(b, x, cast(b, scale, dtype), zero_point, n.input_type(0));
  });
  return {cast(b, y, type.dtype)};
}

}  // namespace treadle::core::onnx
