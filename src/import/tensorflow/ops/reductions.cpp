// Reductions, products of matrices, sorting and counting.

#include <cmath>

#include "import/arg_extreme.h"
#include "import/tensorflow/converter.h"

namespace treadle::core::tensorflow {
namespace {

// TensorFlow lets an axis be named twice.
Value* reduction_axes(Call& c) {
  if (!c.in(1)->constant() || !c.in(0)->type.has_rank()) return int_vector(c.b, {c.in(1)});
  const int rank = c.in(0)->rank();
  std::vector<bool> is_reduced(rank);
  for (const int64_t axis : c.ints(1)) is_reduced[normalize_axis(axis, rank)] = true;
  Ints axes;
  for (int axis = 0; axis < rank; ++axis)
    if (is_reduced[axis]) axes.push_back(axis);
  return c.b.ints(axes);
}

Value* reduced(Call& c, std::string_view op, Value* x) {
  return c.b.op(op, {x, reduction_axes(c)}, {{"keep_dims", c.node.flag("keep_dims")}});
}

Value* position_of_extreme(Call& c) {
  Value* position = c.b.op(c.node.op, {without_nan(c.b, c.in(0), c.node.op)}, {{"axis", c.integer(1)}});
  return cast(c.b, position, c.node.dtype("output_type", DType::i64));
}

Value* cumulative(Call& c, std::string_view op) {
  return c.b.op(op, c.inputs(), {{"exclusive", c.node.flag("exclusive")}, {"reverse", c.node.flag("reverse")}});
}

Value* matrix_product(Call& c, std::string_view swap_first, std::string_view swap_second) {
  const auto operand = [&](int input, std::string_view swap) {
    if (!c.node.flag(swap)) return c.in(input);
    return c.node.op == "MatMul" ? transpose(c.b, c.in(input), {1, 0}) : swap_axes(c.b, c.in(input), -1, -2);
  };
  return c.b.op("MatMul", {operand(0, swap_first), operand(1, swap_second)});
}

Value* batched_product(Call& c) {
  const DType to = c.node.dtype("Tout", c.in(0)->dtype());
  require(to == c.in(0)->dtype(), "a product of {} that gives {} is not supported", c.in(0)->dtype(), to);
  return matrix_product(c, "adj_x", "adj_y");
}

Values top_k(Call& c) {
  Value* k = c.node.op == "TopK" ? c.b.integer(c.node.integer("k")) : c.in(1);
  const Node& top = c.b.node("TopK", {c.in(0), k}, {{"axis", -1}, {"largest", true}});
  return {top.output(0), cast(c.b, top.output(1), c.node.dtype("index_type", DType::i32))};
}

Value* count_along_last(Builder& b, Value* holds, DType dtype) {
  return reduce(b, "ReduceSum", cast(b, holds, dtype), {-1}, false);
}

Value* in_top_k(Call& c) {
  Builder& b = c.b;
  Value* k = c.node.op == "InTopK" ? b.integer(c.node.integer("k")) : cast(b, c.in(2), DType::i64);
  Value* score = b.op("GatherElements", {c.in(0), unsqueeze(b, c.in(1), {1})}, {{"axis", 1}});
  return b.op("Less", {count_along_last(b, b.op("Less", {score, c.in(0)}), DType::i64), k});
}

// For each value, how many of its row's sorted elements come before it.
Value* search_sorted(Call& c) {
  Value* before = c.b.op(c.node.op == "LowerBound" ? "Less" : "LessOrEqual",
                         {unsqueeze(c.b, c.in(0), {1}), unsqueeze(c.b, c.in(1), {2})});
  return count_along_last(c.b, before, c.node.dtype("out_type", DType::i32));
}

Value* nth_element(Call& c) {
  const Attrs attrs{{"axis", -1}, {"largest", c.node.flag("reverse")}};
  return gather(c.b, c.b.op("TopK", {c.in(0), add(c.b, c.in(1), 1.0)}, attrs), c.in(1), -1);
}

// The losses, and their gradient with respect to the logits.
Values cross_entropy(Call& c) {
  Builder& b = c.b;
  Value *logits = c.in(0), *labels = c.in(1), *logs = b.op("LogSoftmax", {logits}, {{"axis", -1}});
  if (is_integer(labels->dtype()))
    labels = one_hot(b, labels, axis_size(b, logits, -1), scalar_like(b, logits, 1), scalar_like(b, logits, 0), -1);
  return {b.op("Neg", {reduce(b, "ReduceSum", mul(b, labels, logs), {-1}, false)}),
          sub(b, b.op("Exp", {logs}), labels)};
}

Value* cross_product(Call& c) {
  const auto turned = [&](int input, const Ints& order) { return gather(c.b, c.in(input), c.b.ints(order), -1); };
  const Ints next{1, 2, 0}, previous{2, 0, 1};
  return sub(c.b, mul(c.b, turned(0, next), turned(1, previous)), mul(c.b, turned(0, previous), turned(1, next)));
}

Values unique(Call& c) {
  const Node& found = c.b.node("Unique", {c.in(0)}, {{"sorted", false}});
  const DType dtype = c.node.dtype("out_idx", DType::i32);
  return {found.output(0), cast(c.b, found.output(2), dtype), cast(c.b, found.output(3), dtype)};
}

// Combines the slices of `data` that have the same id. One spare segment takes those whose id is out of range.
Value* by_segment(Builder& b, Value* data, Value* ids, Value* count, std::string_view reduction, Value* initial) {
  ids = cast(b, ids, DType::i64);
  count = cast(b, count, DType::i64);
  Value* place = where(b, b.op("Less", {ids, b.integer(0)}), count, b.op("Min", {ids, count}));
  Value* shape = int_vector(b, {add(b, count, 1.0), axis_sizes(b, data, ids->rank())});
  Value* segments =
      b.op("ScatterND", {expand(b, initial, shape), unsqueeze(b, place, {-1}), data}, {{"reduction", reduction}});
  return slice_between(b, segments, 0, b.integer(0), count);
}

// The largest or the lowest finite number.
Value* extreme(Builder& b, DType dtype, double sign) {
  if (!is_float(dtype)) return b.scalar(dtype, sign * HUGE_VAL);  // saturates
  constexpr double kLargest[] = {0x1.fffffep127, 0x1.ffcp15, 0x1.fep127, 0x1.fffffffffffffp1023};
  return b.scalar(dtype, sign * kLargest[static_cast<int>(dtype)]);
}

// The op's name says how segments are combined.
Value* segments(Call& c, Value* data, Value* ids, Value* count) {
  Builder& b = c.b;
  const auto named = [&](std::string_view part) { return c.node.op.find(part) != std::string::npos; };
  Value *zero = scalar_like(b, data, 0), *one = scalar_like(b, data, 1);
  if (named("Sum")) return by_segment(b, data, ids, count, "add", zero);
  if (named("Prod")) return by_segment(b, data, ids, count, "mul", one);
  const auto sizes = [&] { return by_segment(b, fill_like(b, data, 1), ids, count, "add", zero); };
  if (named("Max") || named("Min")) {
    Value* initial = extreme(b, data->dtype(), named("Max") ? -1 : 1);
    Value* extremes = by_segment(b, data, ids, count, named("Max") ? "max" : "min", initial);
    return named("Unsorted") ? extremes : where(b, b.op("Equal", {sizes(), zero}), zero, extremes);
  }
  Value* divisor = b.op("Max", {sizes(), one});
  return div(b, by_segment(b, data, ids, count, "add", zero), named("SqrtN") ? b.op("Sqrt", {divisor}) : divisor);
}

Value* segment_count(Builder& b, Value* ids) {
  return add(b, b.op("Max", {b.op("ReduceMax", {ids}), scalar_like(b, ids, -1)}), 1.0);
}

Value* sparse_segments(Call& c) {
  return segments(c, gather(c.b, c.in(0), c.in(1), 0), c.in(2), c.count() > 3 ? c.in(3) : segment_count(c.b, c.in(2)));
}

// A matrix is counted row by row.
Value* bincount(Call& c) {
  Builder& b = c.b;
  Value *bins = cast(b, c.in(0), DType::i64), *size = cast(b, c.in(1), DType::i64), *weights = c.in(2);
  const bool is_binary = c.node.flag("binary_output");
  if (is_binary || equal(product(weights->dims()), 0) == Truth::yes)
    weights = fill(b, shape_of(b, bins), weights->dtype(), 1);
  const bool has_rows = c.node.op == "DenseBincount" && bins->rank() == 2;
  Value* rows = has_rows ? axis_size(b, bins, 0) : b.integer(1);
  if (has_rows) {
    Value* shifted = add(b, bins, unsqueeze(b, mul(b, iota(b, rows), size), {1}));
    bins = where(b, b.op("Less", {bins, size}), shifted, b.integer(-1));
  }
  Value* counts =
      by_segment(b, weights, bins, mul(b, rows, size), is_binary ? "max" : "add", scalar_like(b, weights, 0));
  return has_rows ? reshape(b, counts, int_vector(b, {rows, size})) : counts;
}

const ConverterRegistration kConverters{
    {"Sum Mean Max Min Prod", [](Call& c) { return reduced(c, "Reduce" + c.node.op, c.in(0)); }},
    {"All", [](Call& c) { return reduced(c, "ReduceMin", c.in(0)); }},
    {"Any", [](Call& c) { return reduced(c, "ReduceMax", c.in(0)); }},
    {"EuclideanNorm", [](Call& c) { return c.b.op("Sqrt", {reduced(c, "ReduceSum", mul(c.b, c.in(0), c.in(0)))}); }},
    {"L2Loss", [](Call& c) { return div(c.b, c.b.op("ReduceSum", {mul(c.b, c.in(0), c.in(0))}), 2.0); }},
    {"ArgMax ArgMin", position_of_extreme},
    {"Cumsum", [](Call& c) { return cumulative(c, "CumSum"); }},
    {"Cumprod", [](Call& c) { return cumulative(c, "CumProd"); }},
    {"Softmax LogSoftmax", [](Call& c) { return c.b.op(c.node.op, {c.in(0)}, {{"axis", -1}}); }},
    {"MatMul", [](Call& c) { return matrix_product(c, "transpose_a", "transpose_b"); }},
    {"BatchMatMul BatchMatMulV2 BatchMatMulV3", batched_product},
    {"Einsum", [](Call& c) { return einsum(c.b, c.node.text("equation"), c.inputs()); }},
    {"TopK TopKV2", top_k, "values indices"},
    {"Cross", cross_product},
    {"SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits", cross_entropy, "loss backprop"},
    {"NthElement", nth_element},
    {"InTopK InTopKV2", in_top_k},
    {"LowerBound UpperBound", search_sorted},
    {"Unique", unique, "y idx"},
    {"UniqueWithCounts", unique, "y idx count"},
    {"UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin",
     [](Call& c) { return segments(c, c.in(0), c.in(1), c.in(2)); }},
    {"SegmentSum SegmentProd SegmentMax SegmentMin SegmentMean",
     [](Call& c) { return segments(c, c.in(0), c.in(1), segment_count(c.b, c.in(1))); }},
    {"SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN SparseSegmentSumWithNumSegments "
     "SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments",
     sparse_segments},
    {"Bincount DenseBincount", bincount},
};

}  // namespace
}  // namespace treadle::core::tensorflow
