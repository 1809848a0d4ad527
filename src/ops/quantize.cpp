// Quantize and Dequantize.
#include "ops/quantize.h"

#include <numbers>

#include "ir/operands.h"
#include "ops/compose.h"
#include "ops/contents.h"
#include "ops/fp8.h"

namespace treadle::core {
namespace {

void require_storage(Inference& in, int input) {
  const DType dtype = in.dtype(input);
  require(is_integer(dtype) && size_of(dtype) <= 4, "quantised values must be integers of at most 32 bits, but are {}",
          dtype);
  require(!in.attrs().flag("fp8") || dtype == DType::u8, "fp8 codes must be uint8, but are {}", dtype);
}

void infer_quantize(Inference& in) {
  in.require_float(kQuantizeX);
  in.require_same_dtype(kQuantizeX, kQuantizeScale);
  require_storage(in, kQuantizeZeroPoint);
  in.set(broadcast_type(in, in.dtype(kQuantizeZeroPoint)));
}

void infer_dequantize(Inference& in) {
  require_storage(in, kQuantizeX);
  in.require_float(kQuantizeScale);
  in.require_same_dtype(kQuantizeX, kQuantizeZeroPoint);
  in.set(broadcast_type(in, in.dtype(kQuantizeScale)));
}

double element_of(const View& view, int64_t index) {
  if (view.dtype == DType::i8) return view.as<int8_t>()[index];
  return view.dtype == DType::u8 ? view.as<uint8_t>()[index] : load(view, index);
}

template <class Function>
void map_elements(Operands& op, const Function& function) {
  const View& y = op.out();
  const auto strides = [&](int input) { return op.in(input).shape.broadcast_strides(y.rank()); };
  for (RowWalk row(y.shape, {strides(0), strides(1), strides(2)}); row; row.next()) {
    for (int64_t i = 0; i < row.length(); ++i) {
      const auto operand = [&](int input) { return element_of(op.in(input), row.at(input, i)); };
      store(y, row.start() + i, function(operand(0), operand(1), operand(2)));
    }
  }
}

// The quotient has the precision of its operands, which decides on which side of a tie it falls.
double rounded_to(DType dtype, double value) {
  const auto single = static_cast<float>(value);
  if (dtype == DType::f16) return half_to_float(float_to_half(single));
  if (dtype == DType::bf16) return bfloat_to_float(float_to_bfloat(single));
  return dtype == DType::f32 ? single : value;
}

void run_quantize(Operands& op) {
  const DType dtype = op.in(kQuantizeX).dtype;
  const bool fp8 = op.attrs().flag("fp8"), ties_up = op.attrs().flag("ties_up");
  map_elements(op, [&](double x, double scale, double zero_point) -> double {
    const double quotient = rounded_to(dtype, x / scale);
    if (fp8) return float_to_fp8(static_cast<float>(quotient));
    return (ties_up ? std::floor(quotient + 0.5) : std::nearbyint(quotient)) + zero_point;  // storing saturates
  });
}

void run_dequantize(Operands& op) {
  const bool fp8 = op.attrs().flag("fp8");
  map_elements(op, [&](double q, double scale, double zero_point) {
    return (fp8 ? fp8_to_float(static_cast<uint8_t>(q)) : q - zero_point) * scale;
  });
}

DType working_dtype(const Value* scale) { return scale->dtype() == DType::f64 ? DType::f64 : DType::f32; }

// A code counts the values below it. An exponent that is off by one next to a power of two gives the same count.
Value* encode_fp8(Builder& b, Value* x) {
  const auto number = [&](double value) { return scalar_like(b, x, value); };
  Value* magnitude = clamp(b, b.op(op::Abs, {x}), nullptr, number(kFp8Max));
  Value* logarithm = div(b, b.op(op::Log, {magnitude}), std::numbers::ln2);
  Value* exponent = clamp(b, b.op(op::Floor, {logarithm}), number(-6), number(8));
  // Rounding makes the power exact, whatever a device's Pow does.
  Value* power = b.op(op::Round, {b.op(op::Pow, {number(2), sub(b, number(8), exponent)})});
  Value* steps = b.op(op::Round, {mul(b, magnitude, mul(b, power, 1.0 / 32))});
  Value* code = add(b, mul(b, add(b, exponent, 6.0), 8.0), steps);
  code = where(b, b.op(op::Less, {x, number(0)}), add(b, code, 128.0), code);
  return cast(b, where(b, b.op(op::IsNaN, {x}), number(kFp8NaN), code), DType::u8);
}

Values decompose_quantize(Builder& b, const Node& node) {
  Value *scale = node.input(kQuantizeScale), *zero_point = node.input(kQuantizeZeroPoint);
  Value* y = cast(b, div(b, node.input(kQuantizeX), scale), working_dtype(scale));
  if (node.attrs.flag("fp8")) return {add(b, encode_fp8(b, y), mul(b, zero_point, 0.0))};
  y = node.attrs.flag("ties_up") ? b.op(op::Floor, {add(b, y, 0.5)}) : b.op(op::Round, {y});
  y = add(b, y, cast(b, zero_point, y->dtype()));
  const DType to = zero_point->dtype();
  return {cast(b, clamp(b, y, scalar_like(b, y, lowest_of(to)), scalar_like(b, y, highest_of(to))), to)};
}

Value* decode_fp8(Builder& b, Value* codes, DType to) {
  Floats values(256);
  for (size_t code = 0; code < values.size(); ++code) values[code] = fp8_to_float(static_cast<uint8_t>(code));
  return gather(b, b.constant(Tensor::from_doubles(to, {256}, values)), cast(b, codes, DType::i32), 0);
}

Values decompose_dequantize(Builder& b, const Node& node) {
  Value *q = node.input(kQuantizeX), *scale = node.input(kQuantizeScale);
  const DType wide = working_dtype(scale);
  Value* zero_point = cast(b, node.input(kQuantizeZeroPoint), wide);
  Value* centered = node.attrs.flag("fp8") ? sub(b, decode_fp8(b, q, wide), mul(b, zero_point, 0.0))
                                           : sub(b, cast(b, q, wide), zero_point);
  return {cast(b, mul(b, centered, cast(b, scale, wide)), scale->dtype())};
}

const OpRegistration kRegistration{
    {.name = op::Quantize,
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = {{"fp8", false}, {"ties_up", false}},
     .traits = kElementwise,
     .infer = infer_quantize,
     .reference = run_quantize,
     .decompose = decompose_quantize},
    {.name = op::Dequantize,
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = {{"fp8", false}, {"rounds_input", false}},
     .traits = kElementwise,
     .infer = infer_dequantize,
     .reference = run_dequantize,
     .decompose = decompose_dequantize},
};

}  // namespace

Value* quantize(Builder& b, Value* x, Value* scale, Value* zero_point) {
  return b.op(op::Quantize, {x, scale, zero_point});
}

Value* dequantize(Builder& b, Value* q, Value* scale, Value* zero_point) {
  return b.op(op::Dequantize, {q, scale, zero_point ? zero_point : scalar_like(b, q, 0)});
}

Value* quantize_fp8(Builder& b, Value* x, Value* scale) {
  return b.op(op::Quantize, {x, scale, b.scalar(DType::u8, 0)}, {{"fp8", true}});
}

Value* dequantize_fp8(Builder& b, Value* codes, Value* scale) {
  return b.op(op::Dequantize, {codes, scale, b.scalar(DType::u8, 0)}, {{"fp8", true}});
}

double lowest_of(DType dtype) { return is_unsigned(dtype) ? 0 : -highest_of(dtype) - 1; }
double highest_of(DType dtype) { return std::ldexp(1, 8 * size_of(dtype) - (is_unsigned(dtype) ? 0 : 1)) - 1; }

bool is_per_tensor(const Node& node) {
  if (!node.is(op::Quantize) && !node.is(op::Dequantize)) return false;
  const Value *x = node.input(kQuantizeX), *scale = node.input(kQuantizeScale);
  const Value* zero_point = node.input(kQuantizeZeroPoint);
  const auto is_one_number = [&](const Value* parameter) {
    const std::optional<Shape> shape = parameter->type.fixed_shape();
    return shape && shape->count() == 1 && shape->rank() <= (x->type.has_rank() ? x->rank() : 0);
  };
  return is_one_number(scale) && is_one_number(zero_point) && size_of(zero_point->dtype()) == 1 &&
         scale->dtype() != DType::f64;
}

std::optional<Quantization> Quantization::of(const Node& node) {
  if (!is_per_tensor(node)) return std::nullopt;
  const Tensor* scale = node.input(kQuantizeScale)->constant();
  const Tensor* zero_point = node.input(kQuantizeZeroPoint)->constant();
  if (!scale || !zero_point) return std::nullopt;
  const auto step = static_cast<float>(scale->get(0));
  if (!std::isnormal(step) || step < 0) return std::nullopt;
  const bool fp8 = node.attrs.flag("fp8");
  return Quantization{zero_point->dtype, step, fp8 ? 0 : static_cast<int32_t>(zero_point->get_int(0)), fp8};
}

Value* Quantization::quantize(Builder& b, Value* x) const {
  return b.op(op::Quantize, {x, scalar_like(b, x, scale), b.scalar(dtype, zero_point)}, {{"fp8", fp8}});
}

Value* Quantization::dequantize(Builder& b, Value* q, DType to) const {
  return b.op(op::Dequantize, {q, b.scalar(to, scale), b.scalar(dtype, zero_point)}, {{"fp8", fp8}});
}

}  // namespace treadle::core
