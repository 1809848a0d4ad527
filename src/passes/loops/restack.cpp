// A tensor that is taken apart and put together again, as unrolled loops do with their steps.
#include <algorithm>

#include "ops/compose.h"
#include "passes/loops/batching.h"
#include "passes/slicing.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Work on a step that is longer than this is left as it is.
constexpr int kMaxDepth = 16;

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
  if (!second || first->width == 0 || std::max(first->source->rank(), parts[0]->rank()) == kMaxRank) return nullptr;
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

// The input in which the parts' producers differ, if they are otherwise the same and serve nothing else.
std::optional<size_t> varying_input(const Values& parts) {
  const Node *first = parts[0]->producer(), *second = parts[1]->producer();
  if (!first || !second || first->output_count() != 1) return std::nullopt;
  const size_t varying = std::ranges::mismatch(first->inputs(), second->inputs()).in1 - first->inputs().begin();
  for (const Value* part : parts) {
    const Node* node = private_producer(part, first->op().handle());
    if (!node || node->is_dynamic || node->attrs != first->attrs || !node->input(varying) || !first->input(varying) ||
        !same_shape(node->input(varying), first->input(varying)))
      return std::nullopt;
    Values inputs = node->inputs();
    inputs[varying] = first->input(varying);
    if (inputs != first->inputs()) return std::nullopt;
  }
  return varying;
}

// The parts along a new axis 0, if they are pieces of one tensor that have all had the same work done on them.
Value* stacked(Site& at, const Values& parts, int depth) {
  if (Value* run = run_of_pieces(at.b, parts)) {
    Dims dims = parts[0]->dims();
    dims.insert(dims.begin(), std::ssize(parts));
    return at.view_as(run, dims);
  }
  const auto varying = depth < kMaxDepth ? varying_input(parts) : std::nullopt;
  if (!varying) return nullptr;
  Values operands;
  for (const Value* part : parts) operands.push_back(part->producer()->input(*varying));
  std::vector<BatchedInput> inputs;
  for (Value* input : parts[0]->producer()->inputs()) inputs.push_back({input, false});
  inputs[*varying] = {stacked(at, operands, depth + 1), true};
  return inputs[*varying].value ? batch(at, *parts[0]->producer(), inputs) : nullptr;
}

bool restack(Site& at) {
  const Values& parts = at.node.inputs();
  if (!at.node.is(op::Concat) || parts.size() < 2 || at.node.is_dynamic) return false;
  Value* all = stacked(at, parts, 0);
  if (!all) return false;
  const int axis = normalize_axis(at.node.attrs.integer("axis"), parts[0]->rank());
  // Without the unit axis that stacking added, the two Transposes meet and merge.
  if (parts[0]->dims()[axis] == 1) all = squeeze(at.b, all, {axis + 1});
  Value* joined = at.view_as(move_axis(at.b, all, 0, axis), at.node.output()->dims());
  return joined && at.replace(joined);
}

}  // namespace

Rewrites restacking_rewrites() { return {{"restack", restack}}; }

}  // namespace treadle::core::passes
