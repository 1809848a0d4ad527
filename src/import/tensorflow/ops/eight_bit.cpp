// The ops of eight-bit graphs, in which a quantised tensor travels with the ends of its range. Each is the float op of
// the same name between Dequantize and Quantize.

#include <cmath>

#include "import/tensorflow/converter.h"
#include "ops/quantize.h"

namespace treadle::core::tensorflow {
namespace {

struct Range {
  Value *low, *high;

  Range with_zero(Builder& b) const {
    Value* zero = scalar_like(b, low, 0);
    return {clamp(b, low, nullptr, zero), clamp(b, high, zero, nullptr)};
  }
};

Range range_at(Call& c, int first) {
  return {reshape(c.b, c.in(first), Ints{}), reshape(c.b, c.in(first + 1), Ints{})};
}

Value* step_of(Builder& b, const Range& range, DType dtype) {
  Value* step = div(b, sub(b, range.high, range.low), highest_of(dtype) - lowest_of(dtype));
  return clamp(b, step, scalar_like(b, step, 1e-30), nullptr);
}

// The level that stands for 0, as a float. It lies outside the dtype if the range does not hold 0.
Value* zero_level(Builder& b, const Range& range, DType dtype) {
  Value* step = step_of(b, range, dtype);
  // Counting from the middle keeps the digits of a 32-bit level.
  if (size_of(dtype) == 4) return b.op(op::Round, {div(b, add(b, range.low, range.high), mul(b, step, -2.0))});
  return sub(b, scalar_like(b, step, lowest_of(dtype)), b.op(op::Round, {div(b, range.low, step)}));
}

// Input `index`, whose range starts at the input `first_bound`.
Value* real(Call& c, int index, int first_bound) {
  Builder& b = c.b;
  Value* q = c.in(index);
  // Accumulators were made from floats a moment ago.
  if (const Node* source = q->producer(op::Quantize); source && q->dtype() == DType::i32)
    return source->input(kQuantizeX);
  const Range range = range_at(c, first_bound);
  Value *step = step_of(b, range, q->dtype()), *level = zero_level(b, range, q->dtype());
  Value* zero_point = cast(b, level, q->dtype());
  Value* y = dequantize(b, q, step, zero_point);
  const std::string& bound_op = c.edge(first_bound).resolved().node->op;
  if (bound_op == "QuantizeV2" || bound_op == "Requantize") return y;  // their ranges hold 0
  return add(b, y, mul(b, sub(b, cast(b, zero_point, DType::f32), level), step));
}

Values quantized(Builder& b, Value* x, const Range& range, DType dtype) {
  Value *step = step_of(b, range, dtype), *zero_point = cast(b, zero_level(b, range, dtype), dtype);
  return {quantize(b, x, step, zero_point), range.low, range.high};
}

Values accumulators(Call& c, Value* y, Value* step) {
  Value* high = mul(c.b, step, std::ldexp(1, 31));
  return {quantize(c.b, y, step, c.b.scalar(DType::i32, 0)), c.b.op(op::Neg, {high}), high};
}

// The op without "Quantized" in its name, on these operands and then the node's own up to `count`.
Value* float_op(Call& c, const Values& operands, int count) {
  SourceNode plain = c.node;
  plain.op = c.node.op.substr(std::string_view("Quantized").size());
  plain.inputs.resize(count);
  const std::function<Value*(Edge)> value_of = [&](Edge edge) {
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (edge == c.edge(i)) return operands[i];
    }
    return c.value(edge);
  };
  Call call(c.b, plain, value_of);
  return find_converter(plain.op)->one(call);
}

Values quantize_op(Call& c) {
  Builder& b = c.b;
  const DType dtype = c.node.dtype("T");
  const std::string mode = c.node.text("mode", "MIN_COMBINED");
  require(c.node.integer("axis", -1) == -1, "only one range for the whole tensor is supported");
  const Range given = range_at(c, 1);
  Range range = given.with_zero(b);
  Value* largest = b.op(op::Max, {b.op(op::Abs, {given.low}), b.op(op::Abs, {given.high})});
  Value* least_width =
      mul(b, clamp(b, largest, scalar_like(b, largest, 1), nullptr), c.node.real("ensure_minimum_range", 0.01));
  range.high = b.op(op::Max, {range.high, add(b, range.low, least_width)});
  if (mode == "MIN_FIRST") return quantized(b, c.in(0), range, dtype);

  const Attrs rounding{{"ties_up", c.node.text("round_mode") != "HALF_TO_EVEN" && is_unsigned(dtype)}};
  if (mode == "MIN_COMBINED") {
    const Values inputs{sub(b, c.in(0), range.low), step_of(b, range, dtype), b.scalar(dtype, lowest_of(dtype))};
    return {b.op(op::Quantize, inputs, rounding), range.low, range.high};
  }
  const double first = lowest_of(dtype) + (c.node.flag("narrow_range") ? 1 : 0), last = highest_of(dtype);
  Value* step = div(b, range.high, last);
  if (first < 0) step = b.op(op::Max, {step, div(b, range.low, first)});
  range = {mul(b, step, first), mul(b, step, last)};
  return {b.op(op::Quantize, {clamp(b, c.in(0), range.low, range.high), step, b.scalar(dtype, 0)}, rounding), range.low,
          range.high};
}

Values multiplying_op(Call& c) {
  Value* y = float_op(c, {real(c, 0, 2), real(c, 1, 4)}, 2);
  const auto step = [&](int index) { return step_of(c.b, range_at(c, 2 + 2 * index), c.in(index)->dtype()); };
  return accumulators(c, y, mul(c.b, step(0), step(1)));
}

// The result's range is 2 to the `kHeadroom` times the operands'.
template <int kHeadroom>
Values adding_op(Call& c) {
  Builder& b = c.b;
  Value* largest = b.scalar(DType::f32, 1e-20);
  for (int bound = 2; bound < 6; ++bound)
    largest = b.op(op::Max, {largest, b.op(op::Abs, {reshape(b, c.in(bound), Ints{})})});
  return accumulators(c, add(b, real(c, 0, 2), real(c, 1, 4)), mul(b, largest, std::ldexp(1, kHeadroom - 31)));
}

// The result has the levels of the input.
Values same_range_op(Call& c) {
  const int first_bound = c.count() - 2;
  Value* y = float_op(c, {real(c, 0, first_bound)}, first_bound);
  return quantized(c.b, y, range_at(c, first_bound).with_zero(c.b), c.in(0)->dtype());
}

// The axis, the parts, their lower bounds, then their upper ones.
Values concat_op(Call& c) {
  Builder& b = c.b;
  const int count = (c.count() - 1) / 3;
  Values parts;
  Range all{b.scalar(DType::f32, 0), b.scalar(DType::f32, 0)};
  for (int i = 1; i <= count; ++i) {
    SourceNode part = c.node;
    part.inputs = {c.edge(i), c.edge(count + i), c.edge(2 * count + i)};
    Call call = c.with(part);
    parts.push_back(real(call, 0, 1));
    const Range own = range_at(call, 1);
    all = {b.op(op::Min, {all.low, own.low}), b.op(op::Max, {all.high, own.high})};
  }
  return quantized(b, concat(b, parts, c.integer(0)), all, c.in(1)->dtype());
}

Range used_range(Builder& b, Value* x) {
  return Range{b.op(op::ReduceMin, {x}), b.op(op::ReduceMax, {x})}.with_zero(b);
}

Values requantization_range(Call& c) {
  const Range used = used_range(c.b, real(c, 0, 1));
  return {used.low, used.high};
}

Values requantize(Call& c) {
  Value* x = real(c, 0, 1);
  return quantized(c.b, x, c.count() > 3 ? range_at(c, 3).with_zero(c.b) : used_range(c.b, x),
                   c.node.dtype("out_type"));
}

const ConverterRegistration kConverters{
    {"QuantizeV2", quantize_op, "output output_min output_max"},
    {"QuantizedConv2D", multiplying_op, "output min_output max_output"},
    {"QuantizedMatMul", multiplying_op, "out min_out max_out"},
    {"QuantizedMul", multiplying_op, "z min_z max_z"},
    {"QuantizedBiasAdd", adding_op<17>, "output min_out max_out"},
    {"QuantizedAdd", adding_op<14>, "z min_z max_z"},
    {"QuantizedRelu QuantizedRelu6", same_range_op, "activations min_activations max_activations"},
    {"QuantizedMaxPool QuantizedAvgPool", same_range_op, "output min_output max_output"},
    {"QuantizedReshape", same_range_op, "output output_min output_max"},
    {"QuantizedResizeBilinear", same_range_op, "resized_images out_min out_max"},
    {"QuantizedConcat", concat_op, "output output_min output_max"},
    {"RequantizationRange", requantization_range, "output_min output_max"},
    {"Requantize QuantizeDownAndShrinkRange", requantize, "output output_min output_max"},
};

}  // namespace
}  // namespace treadle::core::tensorflow
