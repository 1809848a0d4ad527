// Slices and Concats that merge or cancel.
#include <algorithm>

#include "ops/compose.h"
#include "passes/rewrite.h"
#include "passes/slicing.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

Value* build_slice(Builder& b, Value* x, const std::vector<AxisSlice>& slices) {
  Ints starts, ends, axes, steps;
  for (const AxisSlice& slice : slices) {
    starts.push_back(slice.start);
    ends.push_back(slice.end);
    axes.push_back(slice.axis);
    steps.push_back(slice.step);
  }
  return slices.empty() ? x : b.op("Slice", {x, b.ints(starts), b.ints(ends), b.ints(axes), b.ints(steps)});
}

// Reversals stay on their own, where the rewrites of recurrences look for them.
std::optional<std::vector<AxisSlice>> forward_slices_of(const Node& node) {
  auto slices = slices_of(node);
  const auto is_forward = [](const AxisSlice& slice) { return slice.step > 0 && slice.step <= kMaxDimension; };
  return slices && std::ranges::all_of(*slices, is_forward) ? slices : std::nullopt;
}

bool merge_slices(Site& at) {
  const Node* inner = at.node.is(op::Slice) ? at.node.input(0)->producer(op::Slice) : nullptr;
  if (!inner) return false;
  auto merged = forward_slices_of(*inner);
  const auto outer = forward_slices_of(at.node);
  if (!merged || !outer) return false;
  for (const AxisSlice& second : *outer) {
    const auto first = std::ranges::find(*merged, second.axis, &AxisSlice::axis);
    if (first == merged->end()) {
      merged->push_back(second);
      continue;
    }
    const Dim& size = inner->input(0)->dims()[second.axis];
    if (!size.is_constant()) return false;
    const AxisSlice a = first->within(size.value());
    const AxisSlice c = second.within(inner->output()->dims()[second.axis].value());
    *first = {a.axis, a.start + c.start * a.step, std::min(a.end, a.start + c.end * a.step), a.step * c.step};
  }
  return at.replace(build_slice(at.b, inner->input(0), *merged));
}

bool slice_of_concat(Site& at) {
  const Node* joined = at.node.is(op::Slice) ? at.node.input(0)->producer(op::Concat) : nullptr;
  const auto taken = joined ? single_slice_of(at.node) : std::nullopt;
  if (!taken || taken->step != 1) return false;
  const Dims& dims = joined->output()->dims();
  const int axis = normalize_axis(joined->attrs.integer("axis"), static_cast<int>(dims.size()));
  if (axis != taken->axis || !dims[axis].is_constant()) return false;
  const AxisSlice range = taken->within(dims[axis].value());
  int64_t offset = 0;
  for (Value* part : joined->inputs()) {
    if (!part->type.has_rank() || !part->dims()[axis].is_constant()) return false;
    const int64_t size = part->dims()[axis].value();
    if (range.start >= offset && range.end <= offset + size)
      return at.replace(slice(at.b, part, axis, range.start - offset, range.end - offset));
    offset += size;
  }
  return false;
}

// x[-1:] has no fixed size, but once it is squeezed it is x[-1].
bool pick_last_by_gather(Site& at) {
  const Node* inner = at.node.is(op::Squeeze) ? at.node.input(0)->producer(op::Slice) : nullptr;
  const auto taken = inner ? single_slice_of(*inner) : std::nullopt;
  const auto axes = taken ? constant_ints(at.node.input(1)) : std::nullopt;
  if (!axes || taken->start != -1 || taken->end < kMaxDimension || taken->step != 1 || axes->size() != 1 ||
      normalize_axis(axes->front(), inner->output()->rank()) != taken->axis)
    return false;
  return at.replace(element(at.b, inner->input(0), taken->axis, -1));
}

bool pick_only_position(Site& at) {
  const auto pick = at.node.is(op::Gather) ? pick_of(at.node.output()) : std::nullopt;
  if (!pick || pick->source->dims()[pick->axis] != 1) return false;
  Value* view = at.view_as(pick->source, at.node.output()->dims());
  return view && at.replace(view);
}

// Adjacent slices of one tensor, joined along the axis that they were cut on.
bool rejoin_slices(Site& at) {
  if (!at.node.is(op::Concat) || !at.node.output()->type.has_rank()) return false;
  const int axis = normalize_axis(at.node.attrs.integer("axis"), at.node.output()->rank());
  Value* source = nullptr;
  int64_t start = 0, end = 0;
  for (const Value* part : at.node.inputs()) {
    const auto taken = part->producer() ? single_slice_of(*part->producer()) : std::nullopt;
    if (!taken || taken->axis != axis || taken->step != 1) return false;
    Value* whole = part->producer()->input(0);
    if (!whole->dims()[axis].is_constant()) return false;
    const AxisSlice range = taken->within(whole->dims()[axis].value());
    if (source && (whole != source || range.start != end)) return false;
    if (!source) start = range.start;
    source = whole;
    end = range.end;
  }
  return at.replace(slice(at.b, source, axis, start, end));
}

}  // namespace

Rewrites slice_rewrites() {
  return {{"merge_slices", merge_slices},
          {"slice_of_concat", slice_of_concat},
          {"pick_last_by_gather", pick_last_by_gather},
          {"pick_only_position", pick_only_position},
          {"rejoin_slices", rejoin_slices}};
}

}  // namespace treadle::core::passes
