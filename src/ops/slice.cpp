#include "ops/slice.h"

#include <algorithm>

#include "ops/axis_mapping.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

enum SliceInput : uint8_t { kData, kStarts, kEnds, kAxes, kSteps };

struct Span {
  Dim first, count;  // `first` means nothing if the count is 0
};

// A start or an end counted from the beginning, and not yet clamped. Open ends lose their huge constants.
Dim from_beginning(const Dim& index, const Dim& size) {
  if (index.lower_bound() >= kMaxDimension) return size;
  if (index.upper_bound() <= -kMaxDimension) return -1;
  if (index.lower_bound() >= 0) return index;
  return index + size * (index.upper_bound() < 0 ? Dim(1) : min(max(-index, 0), 1));
}

Span span_of(const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  require(step != 0, "a step must not be 0");
  const int64_t stride = std::abs(std::clamp(step, -kMaxDimension, kMaxDimension));
  const Dim from = from_beginning(start, size), to = from_beginning(end, size);
  // This is min(to, size) - max(from, 0), multiplied out so that x[1:], x[:-1] and x[-3:] all simplify.
  if (step > 0) return {max(from, 0), ceil_div(max(min(min(to - from, to), min(size - from, size)), 0), stride)};
  const Dim last = size - 1;
  const Dim first = at_least(from, last) == Truth::yes ? last : min(max(from, 0), last);
  return {first, ceil_div(max(first - max(to, -1), 0), stride)};
}

void add_span(StridedRead& read, const Shape& shape, int axis, const Span& span, int64_t step) {
  const int64_t stride = shape.count(axis + 1, shape.rank());
  if (span.count.value() > 0) read.offset += span.first.value() * stride;
  read.strides[axis] = span.count.value() > 1 ? step * stride : 0;
}

// The length that the starts, ends, axes and steps share.
std::optional<int> common_length(Inference& in) {
  std::optional<int> common;
  for (const int input : {kStarts, kEnds, kAxes, kSteps}) {
    const std::optional<int> length = in.has(input) ? vector_length(in, input) : std::nullopt;
    require(!length || !common || length == common, "the starts, ends, axes and steps differ in length");
    if (length) common = length;
  }
  return common;
}

void infer_slice(Inference& in) {
  const Type& x = in.in(kData);
  const std::optional<int> length = common_length(in);
  if (!x.has_rank()) return in.set(Type(x.dtype));
  const std::optional<Ints> axes = in.has(kAxes) ? in.ints(kAxes) : std::nullopt;
  if (!length || (in.has(kAxes) && !axes)) return in.set({x.dtype, fresh_dims(x.rank())});

  const std::optional<Ints> steps = in.has(kSteps) ? in.ints(kSteps) : Ints(*length, 1);
  const std::optional<Dims>&starts = in.contents(kStarts), &ends = in.contents(kEnds);
  Type result = x.without_value();
  std::optional<StridedRead> read;
  if (x.contents) read = StridedRead{x.fixed_shape()->strides()};
  std::vector<bool> sliced(x.rank());
  for (int i = 0; i < *length; ++i) {
    const int axis = normalize_axis(axes ? (*axes)[i] : i, x.rank());
    require(!sliced[axis], "axis {} is sliced twice", axis);
    sliced[axis] = true;
    const Span span = starts && ends && steps ? span_of(x.dim(axis), (*starts)[i], (*ends)[i], (*steps)[i])
                                              : Span{0, Inference::fresh()};
    (*result.shape)[axis] = span.count;
    if (!span.first.is_constant() || !span.count.is_constant()) read.reset();
    if (read) add_span(*read, *x.fixed_shape(), axis, span, (*steps)[i]);
  }
  if (read) move_contents(x, *read, result);
  in.set(std::move(result));
}

void run_slice(Operands& op) { copy_strided(op.in(kData), slice_read(op), op.out()); }

// A window of size 1, if the slice runs forwards from a fixed start to a fixed distance from the end.
AxisFlow slice_flow(int axis, const Dim& size, const Dim& start, const Dim& end, const Dim& step) {
  const bool is_open = end.lower_bound() >= kMaxDimension;
  if (start == 0 && is_open && step == 1) return {AxisFlow::kPassed, axis};
  const auto is_distance = [](const Dim& dim) {
    return dim.is_constant() && dim.value() >= 0 && dim.value() < kMaxDimension;
  };
  const Dim dropped = max(size - from_beginning(end, size), 0);
  if (!is_distance(start) || !is_distance(dropped) || !is_distance(step)) return {AxisFlow::kMixed, axis};
  return {AxisFlow::kWindow, axis, {.stride = step.value(), .pad_begin = -start.value(), .pad_end = -dropped.value()}};
}

void map_slice_axes(AxisMapping& mapping) {
  const Node& node = mapping.node();
  const std::optional<Shape> count = node.input(kStarts)->type.fixed_shape();
  const std::optional<Ints> axes = count ? mapping.axes_input(kAxes, first_axes(count->count())) : std::nullopt;
  if (!axes) return;
  mapping.layouts = AxisMapping::Layouts::any;
  mapping.pass_except(*axes, {});
  const std::optional<Dims>& starts = node.input(kStarts)->type.contents;
  const std::optional<Dims>& ends = node.input(kEnds)->type.contents;
  const std::optional<Dims> steps = node.input(kSteps) ? node.input(kSteps)->type.contents : Dims(axes->size(), 1);
  for (size_t i = 0; starts && ends && steps && i < axes->size(); ++i) {
    const auto axis = static_cast<int>((*axes)[i]);
    mapping.set(kData, axis, slice_flow(axis, node.input(kData)->dims()[axis], (*starts)[i], (*ends)[i], (*steps)[i]));
  }
}

const OpRegistration kRegistration{
    // Slice(x, starts, ends, axes?, steps?): negative starts and ends count from the end. Both are then clamped to
    // [0, size]; for a negative step, starts to [0, size - 1] and ends to [-1, size - 1].
    {.name = "Slice",
     .min_inputs = 3,
     .max_inputs = 5,
     .size_inputs = input_mask(kStarts, kEnds, kAxes, kSteps),
     .infer = infer_slice,
     .reference = run_slice,
     .map_axes = map_slice_axes},
};

}  // namespace

StridedRead slice_read(const Operands& slice) {
  const Shape& shape = slice.in(kData).shape;
  StridedRead read{shape.strides()};
  for (int64_t i = 0; i < slice.in(kStarts).count(); ++i) {
    const int axis = normalize_axis(slice.has(kAxes) ? slice.in(kAxes).get_int(i) : i, shape.rank());
    const int64_t step = slice.has(kSteps) ? slice.in(kSteps).get_int(i) : 1;
    add_span(read, shape, axis, span_of(shape[axis], slice.in(kStarts).get_int(i), slice.in(kEnds).get_int(i), step),
             step);
  }
  return read;
}

}  // namespace treadle::core
