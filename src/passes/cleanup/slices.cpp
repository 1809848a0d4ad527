// Slices and Concats that merge or cancel.
#include <algorithm>

#include "ops/compose.h"
#include "passes/rewrite.h"
#include "passes/slicing.h"
#include "passes/values.h"

namespace treadle::passes {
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
  const Node* inner = at.node.is("Slice") ? at.node.input(0)->producer("Slice") : nullptr;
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
  const Node* joined = at.node.is("Slice") ? at.node.input(0)->producer("Concat") : nullptr;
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
  const Node* inner = at.node.is("Squeeze") ? at.node.input(0)->producer("Slice") : nullptr;
  const auto taken = inner ? single_slice_of(*inner) : std::nullopt;
  const auto axes = taken ? constant_ints(at.node.input(1)) : std::nullopt;
  if (!axes || taken->start != -1 || taken->end < kMaxDimension || taken->step != 1 || axes->size() != 1 ||
      normalize_axis(axes->front(), inner->output()->rank()) != taken->axis)
    return false;
  return at.replace(element(at.b, inner->input(0), taken->axis, -1));
}

bool pick_only_position(Site& at) {
  const auto pick = at.node.is("Gather") ? pick_of(at.node.output()) : std::nullopt;
  if (!pick || pick->source->dims()[pick->axis] != 1) return false;
  Value* view = at.view_as(pick->source, at.node.output()->dims());
  return view && at.replace(view);
}

// Adjacent slices of one tensor, joined along the axis that they were cut on.
bool rejoin_slices(Site& at) {
  if (!at.node.is("Concat") || !at.node.output()->type.has_rank()) return false;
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

// Some positions along one axis of a tensor, under any view.
struct Piece {
  Value* source;
  int axis;
  int64_t start, width;

  bool operator==(const Piece&) const = default;
};

std::optional<Piece> piece_of(Value* value) {
  if (const auto pick = pick_of(value))
    return pick->index >= 0 ? std::optional(Piece{pick->source, pick->axis, pick->index, 1}) : std::nullopt;
  // Slices that are joined as they are need no rearranging.
  const Node* node = skip_views(value) == value ? nullptr : skip_views(value)->producer();
  const auto taken = node ? single_slice_of(*node) : std::nullopt;
  if (!taken || taken->step != 1 || !node->input(0)->dims()[taken->axis].is_constant()) return std::nullopt;
  const AxisSlice range = taken->within(node->input(0)->dims()[taken->axis].value());
  return Piece{node->input(0), range.axis, range.start, range.end - range.start};
}

// The parts along a new axis 0, if they are a run of pieces of one tensor.
Value* run_of_pieces(Builder& b, const Values& parts) {
  const auto first = piece_of(parts[0]), second = first ? piece_of(parts[1]) : std::nullopt;
  if (!second || first->width == 0 || first->source->rank() == kMaxRank) return nullptr;
  const auto [source, axis, start, width] = *first;
  const int64_t step = second->start - start, count = std::ssize(parts);
  // A swapped pair is cheaper as it is.
  if (step != width && (step != -width || count == 2)) return nullptr;
  for (int64_t i = 1; i < count; ++i)
    if (piece_of(parts[i]) != Piece{source, axis, start + i * step, width} || !same_shape(parts[i], parts[0]))
      return nullptr;
  const int64_t lowest = std::min(start, start + (count - 1) * step), end = lowest + count * width;
  if (at_least(source->dims()[axis], end) != Truth::yes) return nullptr;
  Value* run = slice(b, source, axis, lowest, end);
  if (width > 1) run = split_axis(b, run, axis, {b.ints({count, width})});
  run = move_axis(b, run, axis, 0);
  return step > 0 ? run : reverse(b, run, 0);
}

// A tensor taken apart along one axis and put together along another.
bool restack(Site& at) {
  const Values& parts = at.node.inputs();
  if (!at.node.is("Concat") || parts.size() < 2 || !at.node.output()->type.has_rank()) return false;
  Value* run = run_of_pieces(at.b, parts);
  if (!run || parts[0]->rank() >= kMaxRank) return false;
  const int axis = normalize_axis(at.node.attrs.integer("axis"), parts[0]->rank());
  Dims dims = parts[0]->dims();
  dims.insert(dims.begin(), std::ssize(parts));
  // Without the unit axis that stacking added, the two Transposes meet and merge.
  if (dims[axis + 1] == 1) dims.erase(dims.begin() + axis + 1);
  Value* stacked = at.view_as(run, dims);
  Value* joined = stacked ? at.view_as(move_axis(at.b, stacked, 0, axis), at.node.output()->dims()) : nullptr;
  return joined && at.replace(joined);
}

}  // namespace

Rewrites slice_rewrites() {
  return {{"merge_slices", merge_slices},
          {"slice_of_concat", slice_of_concat},
          {"pick_last_by_gather", pick_last_by_gather},
          {"pick_only_position", pick_only_position},
          {"rejoin_slices", rejoin_slices},
          {"restack", restack}};
}

}  // namespace treadle::passes
