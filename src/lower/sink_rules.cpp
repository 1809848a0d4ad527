// How each op commutes with a Transpose before it.
#include "lower/sink_rules.h"

#include <algorithm>
#include <map>

#include "lower/rewrite.h"
#include "ops/axis_mapping.h"
#include "ops/compose.h"

namespace treadle::core::lower {
namespace {

int rank_of(const Sinking& s) { return static_cast<int>(s.perm.size()); }
int64_t base_axis(const Sinking& s, int64_t axis) { return s.perm[normalize_axis(axis, rank_of(s))]; }

Ints base_axes(const Sinking& s, Ints axes) {
  for (int64_t& axis : axes) axis = base_axis(s, axis);
  return axes;
}

// After these axes of the base are gone.
void drop_axes(Ints& perm, const Ints& dropped) {
  std::erase_if(perm, [&](int64_t axis) { return std::ranges::count(dropped, axis) > 0; });
  for (int64_t& axis : perm) axis -= std::ranges::count_if(dropped, [&](int64_t gone) { return gone < axis; });
}

// For an op that takes its axes in any order.
Value* sink_by_mapping(Sinking& s) {
  const AxisMapping mapping(s.node);
  Values inputs = s.node.inputs();
  inputs[0] = s.base;
  for (size_t i = 0; mapping.joins_inputs && i < inputs.size(); ++i) inputs[i] = s.untransposed(s.node.input(i));
  Value* result = with_moved_axes(s.builder, mapping, inputs, s.perm).output();
  Ints gone;
  for (int axis = 0; !mapping.joins_inputs && axis < rank_of(s); ++axis)
    if (mapping.flow(0, axis).to < 0) gone.push_back(s.perm[axis]);
  drop_axes(s.perm, gone);
  return result;
}

// Its kernels are fastest along rows, so it stays on them.
Value* sink_softmax(Sinking& s) {
  const int64_t last = rank_of(s) - 1, axis = normalize_axis(s.node.attrs.integer("axis"), rank_of(s));
  return axis == last && s.perm[axis] != last ? nullptr : sink_by_mapping(s);
}

// A new axis goes before the one that follows it, or else after the one that precedes it.
Value* sink_unsqueeze(Sinking& s) {
  auto axes = constant_ints(s.node.input(1));
  if (!axes || s.perm.empty()) return nullptr;
  for (int64_t& axis : *axes) axis = normalize_axis(axis, s.node.output()->rank());
  std::ranges::sort(*axes);
  for (const int64_t axis : *axes) {
    const int64_t place = axis < rank_of(s) ? s.perm[axis] : s.perm.back() + 1;
    for (int64_t& other : s.perm) other += other >= place ? 1 : 0;
    s.perm.insert(s.perm.begin() + axis, place);
  }
  return s.builder.copy(s.node, {s.base, s.builder.ints(base_axes(s, *axes))}).output();
}

// The axes of `many` that each of `few` spans, in runs; nothing unless they provably do.
std::optional<std::vector<Ints>> runs_of(const Dims& few, const Dims& many) {
  std::vector<Ints> runs;
  size_t next = 0;
  for (const Dim& size : few) {
    Ints& run = runs.emplace_back();
    Dim covered = 1;
    while (next < many.size() && (run.empty() || runs.size() == few.size() || equal(covered, size) != Truth::yes)) {
      run.push_back(static_cast<int64_t>(next));
      covered = covered * many[next++];
    }
    if (run.empty() || equal(covered, size) != Truth::yes) return std::nullopt;
  }
  return runs;
}

// As from [N, C, H, W] to [N, C, H * W]. Axes that the base does not have side by side need a copy, as in a channel
// shuffle.
Value* sink_merge(Sinking& s) {
  auto runs = runs_of(s.node.output()->dims(), s.node.input(0)->dims());
  if (!runs) return nullptr;
  std::map<int64_t, int64_t> places;  // the output's axes, by the first of their axes in the base
  for (Ints& run : *runs) {
    run = base_axes(s, run);
    places.emplace(std::ranges::min(run), &run - runs->data());
  }
  Values shape;
  Ints order, gathered;
  for (const auto& [first, place] : places) {
    Value* size = nullptr;
    for (const int64_t axis : (*runs)[place]) {
      Value* own = axis_size(s.builder, s.base, axis);
      size = size ? mul(s.builder, size, own) : own;
      gathered.push_back(axis);
    }
    shape.push_back(size);
    order.push_back(place);
  }
  const bool needs_copy = !std::ranges::is_sorted(gathered);
  if (needs_copy && !s.may_copy) return nullptr;
  s.perm = inverse(order);
  return reshape(s.builder, needs_copy ? transpose(s.builder, s.base, gathered) : s.base, int_vector(s.builder, shape));
}

// An element of a Reshape's target that means the same at any place; null if there is none.
Value* target_size(Sinking& s, size_t axis) {
  const Dim& size = s.node.output()->dims()[axis];
  if (size.is_constant()) return s.builder.integer(size.value());
  const std::optional<Dims>& target = s.node.input(1)->type.contents;
  if (!target || ((*target)[axis] != size && (*target)[axis] != -1)) return nullptr;
  return gather(s.builder, s.node.input(1), s.builder.integer(static_cast<int64_t>(axis)), 0);
}

// As from [N, C, H * W] to [N, C, H, W].
Value* sink_split(Sinking& s) {
  const auto runs = runs_of(s.node.input(0)->dims(), s.node.output()->dims());
  if (!runs) return nullptr;
  Values shape;
  Ints order;
  for (const int64_t axis : inverse(s.perm)) {
    const Ints& run = (*runs)[axis];
    for (const int64_t part : run) {
      shape.push_back(run.size() == 1 ? axis_size(s.builder, s.base, s.perm[axis]) : target_size(s, part));
      if (!shape.back()) return nullptr;
      order.push_back(part);
    }
  }
  s.perm = inverse(order);
  return reshape(s.builder, s.base, int_vector(s.builder, shape));
}

Value* sink_reshape(Sinking& s) {
  const int rank = s.node.output()->rank();
  if (rank == rank_of(s) || rank == 0 || s.perm.empty()) return nullptr;
  return rank < rank_of(s) ? sink_merge(s) : sink_split(s);
}

}  // namespace

SinkRule find_sink_rule(const Node& node) {
  if (node.output_count() != 1 || !node.output()->type.has_rank()) return nullptr;
  // These two make new axes, whose places are a choice.
  if (node.is(op::Reshape)) return sink_reshape;
  if (node.is(op::Unsqueeze)) return sink_unsqueeze;
  if (AxisMapping(node).layouts != AxisMapping::Layouts::any) return nullptr;
  return node.is_any({op::Softmax, op::LogSoftmax}) ? sink_softmax : sink_by_mapping;
}

bool joins_inputs(const Node& node) { return AxisMapping(node).joins_inputs; }

Ints inverse(const Ints& perm) {
  Ints result(perm.size());
  for (size_t axis = 0; axis < perm.size(); ++axis) result[perm[axis]] = static_cast<int64_t>(axis);
  return result;
}

}  // namespace treadle::core::lower
