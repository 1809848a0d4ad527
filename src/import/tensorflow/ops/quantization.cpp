// What quantization-aware training and weight compression leave in a float graph.

#include <cmath>

#include "import/tensorflow/converter.h"
#include "ops/quantize.h"

namespace treadle::core::tensorflow {
namespace {

Value* round_half_up(Builder& b, Value* x) { return b.op("Floor", {add(b, x, 0.5)}); }

// 2 to the power of `bits`.
double level_count(int64_t bits) {
  require(bits >= 1 && bits <= 32, "cannot quantize to {} bits", bits);
  return std::ldexp(1.0, static_cast<int>(bits));
}

// Rounds to levels, of which `zero` stands for 0, in the integer dtype `storage`.
Value* rounded(Builder& b, Value* x, Value* step, Value* zero, DType storage, bool ties_up) {
  zero = cast(b, zero, storage);
  return dequantize(b, b.op(op::Quantize, {x, step, zero}, {{"ties_up", ties_up}}), step, zero);
}

// The range is first moved so that 0 is one of the levels. An empty range gives zeros.
Value* fake_quantize(Call& c) {
  Builder& b = c.b;
  const bool has_inputs = c.count() > 1;
  Value* low = has_inputs ? c.in(1) : b.scalar(DType::f32, c.node.real("min", -6));
  Value* high = has_inputs ? c.in(2) : b.scalar(DType::f32, c.node.real("max", 6));
  const double first = c.node.flag("narrow_range") ? 1 : 0, last = level_count(c.node.integer("num_bits", 8)) - 1;
  Value* is_empty = b.op("Equal", {low, high});
  Value* step = where(b, is_empty, scalar_like(b, low, 1), div(b, sub(b, high, low), last - first));
  Value* zero = sub(b, scalar_like(b, low, first), div(b, low, step));
  zero = round_half_up(b, clamp(b, zero, scalar_like(b, low, first), scalar_like(b, low, last)));
  low = mul(b, sub(b, scalar_like(b, low, first), zero), step);
  high = where(b, is_empty, low, mul(b, sub(b, scalar_like(b, low, last), zero), step));
  const DType storage = last <= highest_of(DType::u8) ? DType::u8 : DType::u32;
  Value* x = clamp(b, c.in(0), low, high);
  if (!x->constant()) return rounded(b, x, step, zero, storage, true);
  // Weights often lie on ties, which only TensorFlow's own arithmetic settles as it does.
  Value* level = round_half_up(b, mul(b, sub(b, x, low), b.op("Reciprocal", {step})));
  return dequantize(b, cast(b, add(b, level, first), storage), step, cast(b, zero, storage));
}

// Input 1 or 2, shaped for the op's axis.
Value* range_bound(Call& c, int input) {
  const int64_t axis = c.node.integer("axis", -1);
  return axis == -1 ? c.in(input) : along_axis(c.b, c.in(input), c.in(0), axis);
}

// The scale is the largest that keeps both ends of the range among the levels.
Value* quantize_and_dequantize(Call& c) {
  Builder& b = c.b;
  const bool is_v3 = c.node.op == "QuantizeAndDequantizeV3";
  require(c.node.flag("range_given", is_v3), "only a given range is supported");
  const double levels = level_count(is_v3 ? c.integer(3) : c.node.integer("num_bits", 8));
  const bool is_signed = c.node.flag("signed_input", true);
  const double first = is_signed ? (c.node.flag("narrow_range") ? 1 : 0) - levels / 2 : 0;
  const double last = (is_signed ? levels / 2 : levels) - 1;
  const auto scale_for = [&](Value* bound, double level) {
    Value* fits = b.op("Less", {scalar_like(b, bound, 0), mul(b, bound, level)});
    return where(b, fits, div(b, scalar_like(b, bound, level), bound), scalar_like(b, bound, 1e30));
  };
  Value* scale = b.op("Min", {scale_for(range_bound(c, 1), first), scale_for(range_bound(c, 2), last)});
  Value* step = b.op("Reciprocal", {scale});
  const DType storage = levels > 256 ? (is_signed ? DType::i32 : DType::u32) : (is_signed ? DType::i8 : DType::u8);
  Value* x = clamp(b, c.in(0), mul(b, step, first), mul(b, step, last));
  return rounded(b, x, step, b.integer(0), storage, c.node.text("round_mode") == "HALF_UP");
}

Value* dequantize_op(Call& c) {
  Builder& b = c.b;
  const DType stored = c.in(0)->dtype(), to = c.node.dtype("dtype", DType::f32);
  const double levels = level_count(int64_t{8} * size_of(stored)), first = is_unsigned(stored) ? 0 : -levels / 2;
  Value *x = c.in(0), *low = range_bound(c, 1), *high = range_bound(c, 2);
  const std::string mode = c.node.text("mode", "MIN_COMBINED");
  if (mode == "SCALED") {
    Value* step = div(b, high, first + levels - 1);
    if (first < 0) step = b.op("Max", {step, div(b, low, first + (c.node.flag("narrow_range") ? 1 : 0))});
    return cast(b, dequantize(b, x, step), to);
  }
  Value* step = div(b, sub(b, high, low), levels - 1);
  if (mode == "MIN_FIRST")
    low = where(b, b.op("Equal", {low, high}), low, mul(b, b.op("Round", {div(b, low, step)}), step));
  return cast(b, add(b, dequantize(b, x, step, scalar_like(b, x, first)), low), to);
}

const ConverterRegistration kConverters{
    {"FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel", fake_quantize},
    {"QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4", quantize_and_dequantize},
    {"Dequantize", dequantize_op},
};

}  // namespace
}  // namespace treadle::core::tensorflow
