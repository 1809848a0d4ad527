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

// As from [N, C, H, W] to [N, C, H * W]. The base must have those axes side by side too.
Value* sink_merge(Sinking& s) {
  const Dims &from = s.node.input(0)->dims(), &to = s.node.output()->dims();
  std::map<int64_t, Value*> sizes;  // by the first of their axes in the base
  Ints perm, merged;
  size_t next = 0;
  for (const Dim& size : to) {
    if (next == from.size()) return nullptr;
    perm.push_back(s.perm[next]);
    Value*& total = sizes[perm.back()] = axis_size(s.builder, s.base, perm.back());
    Dim covered = from[next++];
    const bool is_last = perm.size() == to.size();
    for (; next < from.size() && (is_last || equal(covered, size) != Truth::yes); covered = covered * from[next++]) {
      if (s.perm[next] != s.perm[next - 1] + 1) return nullptr;
      merged.push_back(s.perm[next]);
      total = mul(s.builder, total, axis_size(s.builder, s.base, s.perm[next]));
    }
    if (equal(covered, size) != Truth::yes) return nullptr;
  }
  Values shape;
  for (const auto& [axis, size] : sizes) shape.push_back(size);
  drop_axes(s.perm, merged);
  return reshape(s.builder, s.base, int_vector(s.builder, shape));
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
  const Dims &from = s.node.input(0)->dims(), &to = s.node.output()->dims();
  std::vector<Ints> parts(from.size());  // the output's axes, by the axis of the base that they come from
  size_t next = 0;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    Ints& own = parts[s.perm[axis]];
    Dim covered = 1;
    while (next < to.size() && (own.empty() || axis + 1 == from.size() || equal(covered, from[axis]) != Truth::yes)) {
      own.push_back(static_cast<int64_t>(next));
      covered = covered * to[next++];
    }
    if (own.empty() || equal(covered, from[axis]) != Truth::yes) return nullptr;
  }
  Values shape;
  Ints order;
  for (int axis = 0; axis < rank_of(s); ++axis) {
    for (const int64_t part : parts[axis]) {
      shape.push_back(parts[axis].size() == 1 ? axis_size(s.builder, s.base, axis) : target_size(s, part));
      if (!shape.back()) return nullptr;
      order.push_back(part);
    }
  }
  s.perm = inverse(order);
  return reshape(s.builder, s.base, int_vector(s.builder, shape));
}

Value* sink_reshape(Sinking& s) {
  const int rank = s.node.output()->rank();
  return rank == rank_of(s) || s.perm.empty() ? nullptr : rank < rank_of(s) ? sink_merge(s) : sink_split(s);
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
