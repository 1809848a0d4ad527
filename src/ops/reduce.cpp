#include "ops/reduce.h"

#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/lanes.h"

namespace treadle::core {
namespace {

bool has_axis(uint32_t axes, int axis) { return (axes >> axis & 1U) != 0; }
bool picks_element(Reduction reduction) { return reduction == Reduction::Max || reduction == Reduction::Min; }

// The offsets of every combination of indices along `axes`, in row-major order.
Ints offsets_along(const Shape& shape, uint32_t axes) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (has_axis(axes, axis) && shape[axis] == 0) return {};
  }
  Ints offsets{0};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!has_axis(axes, axis)) continue;
    const int64_t stride = shape.count(axis + 1, shape.rank());
    Ints longer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < shape[axis]; ++i) longer.push_back(offset + i * stride);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

Dims reduced_dims(const Dims& input, uint32_t axes, bool keep_dims) {
  Dims dims;
  for (int axis = 0; axis < static_cast<int>(input.size()); ++axis) {
    if (!has_axis(axes, axis)) {
      dims.push_back(input[axis]);
    } else if (keep_dims) {
      dims.emplace_back(1);
    }
  }
  return dims;
}

Dim combine(Reduction reduction, const Dim& a, const Dim& b) {
  if (picks_element(reduction)) return reduction == Reduction::Max ? max(a, b) : min(a, b);
  return reduction == Reduction::Sum ? a + b : a * b;
}

std::optional<Dims> reduced_contents(Reduction reduction, const Type& x, uint32_t axes) {
  const auto shape = x.fixed_shape();
  if (!x.contents || x.contents->empty() || !shape || reduction == Reduction::Mean) return std::nullopt;
  const Ints members = offsets_along(*shape, axes);
  Dims contents;
  try {
    for (const int64_t first : offsets_along(*shape, ~axes)) {
      Dim result = (*x.contents)[first];
      for (size_t i = 1; i < members.size(); ++i)
        result = combine(reduction, result, (*x.contents)[first + members[i]]);
      contents.push_back(result);
    }
  } catch (const Error&) {
    return std::nullopt;  // too large for an expression, so the kernel will compute it
  }
  return contents;
}

// When the axes arrive only at run time.
Type loosely_reduced(const Type& x, const Type& axes, bool keep_dims) {
  const auto axes_shape = axes.fixed_shape();
  if (!keep_dims && !axes_shape) return Type(x.dtype);
  const int64_t dropped = keep_dims ? 0 : axes_shape->count();
  require(dropped >= 0 && dropped <= x.rank(), "cannot reduce {} of {} axes", dropped, x.rank());
  Dims dims;
  for (int64_t axis = dropped; axis < x.rank(); ++axis) dims.push_back(Inference::fresh());
  return {x.dtype, dims};
}

void infer_reduce(Inference& inference) {
  const auto reduction = static_cast<Reduction>(inference.node().op().code);
  const Type& x = inference.in(0);
  const bool keep_dims = inference.attrs().flag("keep_dims"), has_axes = inference.has(1);
  require(x.dtype != DType::boolean || picks_element(reduction), "the input must hold numbers, not bool");
  if (has_axes) inference.require_integer(1);
  if (!x.has_rank() && (has_axes || keep_dims)) return inference.set(Type(x.dtype));
  if (!x.has_rank()) return inference.set(Type(x.dtype, {}));
  if (has_axes && !inference.in(1).constant) return inference.set(loosely_reduced(x, inference.in(1), keep_dims));

  const uint32_t axes = reduced_axes(has_axes ? &inference.in(1).constant : nullptr, x.rank());
  Type y(x.dtype, reduced_dims(x.dims(), axes, keep_dims));
  y.contents = reduced_contents(reduction, x, axes);
  inference.set(y);
}

// The elements of `x` that make one element of the result.
struct Group {
  const View& x;
  int64_t first;
  const Ints& members;
};

double float_total(Reduction reduction, const Group& group) {
  double total = reduction == Reduction::Prod ? 1 : 0;
  for (const int64_t member : group.members) {
    const double value = group.x.get(group.first + member);
    total = reduction == Reduction::Prod ? total * value : total + value;
  }
  return reduction == Reduction::Mean ? total / static_cast<double>(group.members.size()) : total;
}

int64_t integer_total(Reduction reduction, const Group& group) {
  uint64_t total = reduction == Reduction::Prod ? 1 : 0;
  for (const int64_t member : group.members) {
    const auto value = static_cast<uint64_t>(group.x.get_int(group.first + member));
    total = reduction == Reduction::Prod ? total * value : total + value;
  }
  const size_t count = group.members.size();
  if (reduction != Reduction::Mean || count == 0) return static_cast<int64_t>(total);
  if (is_unsigned(group.x.dtype)) return static_cast<int64_t>(total / count);
  return static_cast<int64_t>(total) / static_cast<int64_t>(count);
}

void store_extreme(const Group& group, bool largest, const View& y, int64_t index) {
  if (group.members.empty()) {
    if (y.dtype == DType::boolean) return y.set_int(index, largest ? 0 : 1);
    return y.set(index, largest ? -HUGE_VAL : HUGE_VAL);
  }
  int64_t best = group.first;
  for (const int64_t member : group.members) {
    const int64_t at = group.first + member;
    if (is_more_extreme(exact_element(group.x, at), exact_element(group.x, best), largest)) best = at;
  }
  copy_element(group.x, best, y, index);
}

void reduce(Operands& operands) {
  const auto reduction = static_cast<Reduction>(operands.node().op().code);
  const View &x = operands.in(0), &y = operands.out();
  const uint32_t axes = reduced_axes(operands.has(1) ? &operands.in(1) : nullptr, x.rank());
  const Ints members = offsets_along(x.shape, axes);
  const Ints firsts = members.empty() ? Ints(y.count()) : offsets_along(x.shape, ~axes);
  for (int64_t i = 0; i < y.count(); ++i) {
    const Group group{x, firsts[i], members};
    if (picks_element(reduction)) {
      store_extreme(group, reduction == Reduction::Max, y, i);
    } else if (is_float(x.dtype)) {
      y.set(i, float_total(reduction, group));
    } else {
      y.set_int(i, integer_total(reduction, group));
    }
  }
}

std::optional<double> neutral_of(const Node& node) {
  const auto reduction = static_cast<Reduction>(node.op().code);
  const bool is_bool = node.input(0)->dtype() == DType::boolean;
  if (reduction == Reduction::Max) return is_bool ? 0 : -HUGE_VAL;
  if (reduction == Reduction::Min) return is_bool ? 1 : HUGE_VAL;
  if (reduction == Reduction::Mean) return std::nullopt;
  return reduction == Reduction::Sum ? 0 : 1;
}

void map_reduced_axes(AxisMapping& mapping, const Ints& axes, std::optional<double> neutral) {
  mapping.pass_except(axes, {.kind = AxisFlow::kReduced, .neutral = neutral}, mapping.node().attrs.flag("keep_dims"));
  mapping.layouts = AxisMapping::Layouts::any;
}

void map_reduce_axes(AxisMapping& mapping) {
  if (const std::optional<Ints> axes = mapping.axes_input(1, first_axes(mapping.rank())))
    map_reduced_axes(mapping, *axes, neutral_of(mapping.node()));
}

// The last of equal elements could be one that was added.
void map_arg_axes(AxisMapping& mapping) {
  const Node& node = mapping.node();
  map_reduced_axes(mapping, {mapping.axis_attribute("axis")},
                   node.attrs.flag("last") ? std::nullopt : neutral_of(node));
}

// ReduceX(x, axes?){keep_dims}: over all axes if `axes` is absent, and over none if it is empty. Max and Min take
// bool and pass NaN on; integers wrap, and their mean truncates. Over no elements the result is the identity: 0, 1,
// the lowest or the highest value, and for a mean of floats NaN.
OpDef reduce_op(std::string_view name, Reduction reduction) {
  return {.name = name,
          .max_inputs = 2,
          .attrs = {{"keep_dims", false}},
          .size_inputs = input_mask(1),
          .infer = infer_reduce,
          .reference = reduce,
          .map_axes = map_reduce_axes,
          .code = static_cast<int>(reduction)};
}

void infer_arg(Inference& inference) {
  const Type& x = inference.in(0);
  if (!x.has_rank()) return inference.set(Type(DType::i64));
  const int axis = normalize_axis(inference.attrs().integer("axis"), x.rank());
  inference.require_at_least(x.dim(axis), 1, "axis {} is empty, so there is no element to find", axis);
  inference.set(Type(DType::i64, reduced_dims(x.dims(), 1U << axis, inference.attrs().flag("keep_dims"))));
}

void find_extreme(Operands& operands) {
  const View& x = operands.in(0);
  const bool largest = static_cast<Reduction>(operands.node().op().code) == Reduction::Max;
  const bool last = operands.attrs().flag("last");
  const Lanes lanes(x.shape, operands.attrs().integer("axis"));
  for (int64_t lane = 0; lane < lanes.count; ++lane) {
    const auto element = [&](int64_t i) { return exact_element(x, lanes.offset(lane, i)); };
    int64_t best = last ? lanes.size - 1 : 0;
    for (int64_t step = 1; step < lanes.size; ++step) {
      const int64_t i = last ? lanes.size - 1 - step : step;
      if (is_more_extreme(element(i), element(best), largest)) best = i;
    }
    operands.out().set_int(lane, best);
  }
}

// ArgX(x){axis, keep_dims, last}: the int64 index of the first, or the last, extreme element. NaN counts as one.
OpDef arg_op(std::string_view name, Reduction reduction) {
  return {.name = name,
          .attrs = {{"axis", 0}, {"keep_dims", false}, {"last", false}},
          .infer = infer_arg,
          .reference = find_extreme,
          .map_axes = map_arg_axes,
          .code = static_cast<int>(reduction)};
}

const OpRegistration kOps{
    reduce_op("ReduceSum", Reduction::Sum),   reduce_op("ReduceMean", Reduction::Mean),
    reduce_op("ReduceMax", Reduction::Max),   reduce_op("ReduceMin", Reduction::Min),
    reduce_op("ReduceProd", Reduction::Prod), arg_op("ArgMax", Reduction::Max),
    arg_op("ArgMin", Reduction::Min),
};

}  // namespace

std::optional<Reduction> as_reduction(const Node& node) {
  if (node.op().infer != infer_reduce) return std::nullopt;
  return static_cast<Reduction>(node.op().code);
}

uint32_t reduced_axes(const View* axes, int rank) {
  if (axes == nullptr) return (1U << rank) - 1;
  uint32_t mask = 0;
  for (int64_t i = 0; i < axes->count(); ++i) {
    const int axis = normalize_axis(axes->get_int(i), rank);
    if (has_axis(mask, axis)) fail("the axes {} name axis {} twice", axes->ints(), axis);
    mask |= 1U << axis;
  }
  return mask;
}

}  // namespace treadle::core
