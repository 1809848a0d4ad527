// How each op commutes with a Transpose before it.
#include "lower/sink_rules.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "lower/rewrite.h"
#include "ops/compose.h"

namespace treadle::core::lower {
namespace {

int rank_of(const Sinking& s) { return static_cast<int>(s.perm.size()); }
int64_t base_axis(const Sinking& s, int64_t axis) { return s.perm[normalize_axis(axis, rank_of(s))]; }

Ints base_axes(const Sinking& s, Ints axes) {
  for (int64_t& axis : axes) axis = base_axis(s, axis);
  return axes;
}

Ints first_axes(int64_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Values inputs_on_base(const Sinking& s) {
  Values inputs = s.node.inputs();
  inputs[0] = s.base;
  return inputs;
}

Value* rebuild(const Sinking& s, const Values& inputs) { return s.builder.copy(s.node, inputs).output(); }

Value* rebuild_along_axis(const Sinking& s, const Values& inputs) {
  Attrs attrs = s.node.attrs;
  attrs.set({"axis", base_axis(s, attrs.integer("axis"))});
  return s.builder.node(s.node.op(), inputs, attrs).output();
}

// After these axes of the base are gone.
void drop_axes(Ints& perm, const Ints& dropped) {
  std::erase_if(perm, [&](int64_t axis) { return std::ranges::count(dropped, axis) > 0; });
  for (int64_t& axis : perm) axis -= std::ranges::count_if(dropped, [&](int64_t gone) { return gone < axis; });
}

// A vector with `runs` runs of one element per axis.
Value* in_base_order(const Sinking& s, Value* vector, int runs) {
  if (!vector) return nullptr;
  Ints indices;
  for (int64_t run = 0; run < runs; ++run) {
    for (const int64_t axis : inverse(s.perm)) indices.push_back(run * rank_of(s) + axis);
  }
  return gather(s.builder, vector, s.builder.ints(indices), 0);
}

bool has_length(const Value* vector, int64_t length) { return !vector || vector->type.fixed_shape() == Shape{length}; }

Values untransposed_inputs(const Sinking& s) {
  Values inputs = s.node.inputs();
  for (Value*& input : inputs) input = s.untransposed(input);
  return inputs;
}

Value* sink_elementwise(Sinking& s) { return rebuild(s, untransposed_inputs(s)); }
Value* sink_concat(Sinking& s) { return rebuild_along_axis(s, untransposed_inputs(s)); }

Value* sink_softmax(Sinking& s) {
  const int64_t last = rank_of(s) - 1, axis = normalize_axis(s.node.attrs.integer("axis"), rank_of(s));
  return axis == last && s.perm[axis] != last ? nullptr : rebuild_along_axis(s, inputs_on_base(s));  // rows are fastest
}

Value* sink_arg_reduction(Sinking& s) {
  Value* result = rebuild_along_axis(s, inputs_on_base(s));
  if (!s.node.attrs.flag("keep_dims")) drop_axes(s.perm, {base_axis(s, s.node.attrs.integer("axis"))});
  return result;
}

Value* sink_gather(Sinking& s) {
  const Value* indices = s.node.input(1);
  if (s.node.attrs.integer("batch_dims") != 0 || !indices->type.has_rank() || indices->rank() > 1) return nullptr;
  Value* result = rebuild_along_axis(s, inputs_on_base(s));
  if (indices->rank() == 0) drop_axes(s.perm, {base_axis(s, s.node.attrs.integer("axis"))});
  return result;
}

// Squeeze is a reduction that keeps no axes.
Value* sink_reduction(Sinking& s) {
  const auto given = constant_ints(s.node.input(1));
  if (!given) return nullptr;
  const Ints axes = base_axes(s, *given);
  if (s.node.is(op::Squeeze) || !s.node.attrs.flag("keep_dims")) drop_axes(s.perm, axes);
  return rebuild(s, {s.base, s.builder.ints(axes)});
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
  return rebuild(s, {s.base, s.builder.ints(base_axes(s, *axes))});
}

// For a Reshape that only merges neighbours which the base also has side by side, as from [N, C, H, W] to [N, C, H *
// W].
Value* sink_reshape(Sinking& s) {
  const Dims &from = s.node.input(0)->dims(), &to = s.node.output()->dims();
  if (to.size() >= from.size()) return nullptr;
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

Value* sink_slice(Sinking& s) {
  const auto count = s.node.input(1)->type.fixed_shape();
  if (!count) return nullptr;
  const auto axes = s.node.input(3) ? constant_ints(s.node.input(3)) : first_axes(count->count());
  if (!axes) return nullptr;
  return rebuild(s, {s.base, s.node.input(1), s.node.input(2), s.builder.ints(base_axes(s, *axes)), s.node.input(4)});
}

Value* sink_pad(Sinking& s) {
  if (!has_length(s.node.input(1), int64_t{2} * rank_of(s))) return nullptr;
  return rebuild(s, {s.base, in_base_order(s, s.node.input(1), 2), s.node.input(2)});
}

Value* sink_resize(Sinking& s) {
  Value *scales = s.node.input(1), *sizes = s.node.input(2), *roi = s.node.input(3);
  const int64_t rank = rank_of(s);
  if (!has_length(scales, rank) || !has_length(sizes, rank) || !has_length(roi, 2 * rank)) return nullptr;
  return rebuild(s, {s.base, in_base_order(s, scales, 1), in_base_order(s, sizes, 1), in_base_order(s, roi, 2)});
}

}  // namespace

SinkRule find_sink_rule(const Node& node) {
  static const std::map<std::string_view, SinkRule> rules{
      {"ArgMax", sink_arg_reduction}, {"ArgMin", sink_arg_reduction}, {"Concat", sink_concat},
      {"Gather", sink_gather},        {"LogSoftmax", sink_softmax},   {"Pad", sink_pad},
      {"ReduceMax", sink_reduction},  {"ReduceMean", sink_reduction}, {"ReduceMin", sink_reduction},
      {"ReduceProd", sink_reduction}, {"ReduceSum", sink_reduction},  {"Reshape", sink_reshape},
      {"Resize", sink_resize},        {"Slice", sink_slice},          {"Softmax", sink_softmax},
      {"Squeeze", sink_reduction},    {"Unsqueeze", sink_unsqueeze}};
  if (node.output_count() != 1 || !node.output()->type.has_rank()) return nullptr;
  if (node.op().has(kElementwise)) return sink_elementwise;
  const auto found = rules.find(node.op().name);
  return found == rules.end() ? nullptr : found->second;
}

bool joins_inputs(const Node& node) { return node.op().has(kElementwise) || node.is(op::Concat); }

Ints inverse(const Ints& perm) {
  Ints result(perm.size());
  for (size_t axis = 0; axis < perm.size(); ++axis) result[perm[axis]] = static_cast<int64_t>(axis);
  return result;
}

}  // namespace treadle::core::lower
