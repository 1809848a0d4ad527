#include "passes/slicing.h"

#include <algorithm>

#include "passes/values.h"

namespace treadle::core::passes {
namespace {

bool reaches_end(int64_t bound, const Dim& size) { return bound >= std::min(size.upper_bound(), kMaxDimension); }

std::optional<Pick> pick_by_slice(const Node& node) {
  const auto taken = single_slice_of(node);
  if (!taken || taken->step != 1) return std::nullopt;
  Pick pick{node.input(0), taken->axis, taken->start};
  const Dim& size = pick.source->dims()[pick.axis];
  if (!size.is_constant()) return std::nullopt;
  const AxisSlice range = taken->within(size.value());
  pick.index = range.start;
  return range.end == range.start + 1 ? std::optional(pick) : std::nullopt;
}

std::optional<Pick> pick_by_gather(const Node& node) {
  Value* source = node.input(0);
  if (!scalar_of(node.input(1)) || node.attrs.integer("batch_dims") != 0 || !source->type.has_rank())
    return std::nullopt;
  Pick pick{source, normalize_axis(node.attrs.integer("axis"), source->rank()), node.input(1)->constant()->get_int(0)};
  if (pick.index < 0 && !node.attrs.flag("from_end")) return std::nullopt;
  const Dim& size = source->dims()[pick.axis];
  if (!size.is_constant()) return pick;
  if (pick.index < 0) pick.index += size.value();
  return pick.index >= 0 && pick.index < size.value() ? std::optional(pick) : std::nullopt;
}

}  // namespace

AxisSlice AxisSlice::within(int64_t size) const {
  const auto clamped = [&](int64_t bound) { return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size); };
  return {axis, clamped(start), std::max(clamped(start), clamped(end)), step};
}

std::optional<std::vector<AxisSlice>> slices_of(const Node& node) {
  if (!node.is(op::Slice) || !node.input(0)->type.has_rank()) return std::nullopt;
  for (size_t i = 1; i < node.inputs().size(); ++i)
    if (node.input(i) && !node.input(i)->constant()) return std::nullopt;
  const Dims& dims = node.input(0)->dims();
  const Ints starts = *constant_ints(node.input(1)), ends = *constant_ints(node.input(2));
  const auto axes = constant_ints(node.input(3)), steps = constant_ints(node.input(4));
  std::vector<AxisSlice> slices;
  for (size_t i = 0; i < starts.size(); ++i) {
    const int axis = axes ? normalize_axis((*axes)[i], static_cast<int>(dims.size())) : static_cast<int>(i);
    const AxisSlice slice{axis, starts[i], ends[i], steps ? (*steps)[i] : 1};
    if (slice.start != 0 || slice.step != 1 || !reaches_end(slice.end, dims[axis])) slices.push_back(slice);
  }
  return slices;
}

std::optional<AxisSlice> single_slice_of(const Node& node) {
  const auto slices = slices_of(node);
  return slices && slices->size() == 1 ? std::optional(slices->front()) : std::nullopt;
}

std::optional<int> reversed_axis_of(const Node& node) {
  const auto taken = single_slice_of(node);
  if (!taken || taken->step != -1) return std::nullopt;
  const Dim& size = node.input(0)->dims()[taken->axis];
  const bool from_end = taken->start == -1 || reaches_end(std::min(taken->start, kMaxDimension) + 1, size);
  const bool to_start = taken->end <= -kMaxDimension || (taken->end < 0 && reaches_end(-(taken->end + 1), size));
  return from_end && to_start ? std::optional(taken->axis) : std::nullopt;
}

std::optional<Pick> pick_of(Value* value) {
  const Node* node = skip_views(value)->producer();
  if (!node) return std::nullopt;
  return node->is(op::Gather) ? pick_by_gather(*node) : pick_by_slice(*node);
}

}  // namespace treadle::core::passes
