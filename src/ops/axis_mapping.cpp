#include "ops/axis_mapping.h"

#include <algorithm>
#include <numeric>

#include "ops/compose.h"

namespace treadle::core {
namespace {

bool is_ranked(const Value* value) { return !value || (value->type.has_rank() && !value->type.is_list); }

// One element for each axis, in each run, put in the axes' new order.
Value* in_moved_order(Builder& b, Value* vector, int runs, const Ints& moved) {
  const int64_t rank = std::ssize(moved);
  Ints indices(runs * rank);
  for (int64_t i = 0; i < runs * rank; ++i) indices[i - i % rank + moved[i % rank]] = i;
  return gather(b, vector, b.ints(indices), 0);
}

}  // namespace

AxisMapping::AxisMapping(const Node& node) : node_(node) {
  if (!std::ranges::all_of(node.inputs(), is_ranked) || !std::ranges::all_of(node.outputs(), is_ranked)) return;
  const OpDef& op = node.op();
  if (op.map_axes)
    op.map_axes(*this);
  else if (op.has(kElementwise))
    map_elementwise_axes(*this);
  else if (op.has(kView))
    map_view_axes(*this);
}

const AxisFlow& AxisMapping::flow(int input, int axis, int output) const {
  static const AxisFlow kDefault;
  const auto found = std::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
    return entry.input == input && entry.axis == axis && entry.output == output;
  });
  return found == entries_.rend() ? kDefault : found->flow;
}

std::optional<int> AxisMapping::passed_to(int input, int axis, int output) const {
  const AxisFlow& found = flow(input, axis, output);
  return found.kind == AxisFlow::kPassed ? std::optional(found.to) : std::nullopt;
}

std::optional<int> AxisMapping::passed_from(int input, int output_axis, int output) const {
  for (const Entry& entry : entries_)
    if (entry.input == input && passed_to(input, entry.axis, output) == output_axis) return entry.axis;
  return std::nullopt;
}

void AxisMapping::set(int input, int axis, const AxisFlow& flow, int output) {
  for (int each = 0; node_.input(input) && each < node_.output_count(); ++each)
    if (output == kEveryOutput || output == each) entries_.push_back({input, axis, each, flow});
}

void AxisMapping::pass(int input, int axis, int to, int output) {
  if (!node_.input(input)) return;
  const Value* result = node_.output(output == kEveryOutput ? 0 : output);
  const bool repeats = node_.input(input)->dims()[axis] == 1 && result->dims()[to] != 1;
  set(input, axis, {repeats ? AxisFlow::kBroadcast : AxisFlow::kPassed, to}, output);
}

void AxisMapping::pass_run(int input, int first, int to, int count) {
  for (int i = 0; i < count; ++i) pass(input, first + i, to + i);
}

void AxisMapping::broadcast(int input, int skipped) {
  if (node_.input(input)) pass_run(input, 0, node_.output()->rank() - rank(input), rank(input) - skipped);
}

void AxisMapping::pass_except(const Ints& axes, AxisFlow flow, bool keeps_axes) {
  int to = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      pass(0, axis, to++);
    } else {
      flow.to = keeps_axes ? to++ : -1;
      set(0, axis, flow);
    }
  }
}

int AxisMapping::axis_attribute(std::string_view name) {
  axis_attributes.push_back(name);
  return normalize_axis(node_.attrs.integer(name), rank());
}

std::optional<Ints> AxisMapping::axes_input(int input, const Ints& absent) {
  const Value* given = node_.input(input);
  if (given && !given->constant()) return std::nullopt;
  axes_input_index = input;
  named_axes = given ? given->constant()->ints() : absent;
  Ints axes = named_axes;
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank());
  return axes;
}

void map_elementwise_axes(AxisMapping& mapping) {
  for (int input = 0; input < std::ssize(mapping.node().inputs()); ++input) mapping.broadcast(input);
  mapping.layouts = AxisMapping::Layouts::any;
  mapping.joins_inputs = true;
}

// An axis stays whole if the output has one of its size with as many elements before it.
void map_view_axes(AxisMapping& mapping) {
  const std::span<const Dim> from = mapping.node().input(0)->dims(), to = mapping.node().output()->dims();
  int next = 0;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    const Dim before = product(from.first(axis));
    for (int other = next; other < std::ssize(to) && before != 0; ++other) {
      if (to[other] != from[axis] || product(to.first(other)) != before) continue;
      mapping.pass(0, axis, other);
      next = other + 1;
      break;
    }
  }
}

Ints first_axes(int64_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Node& with_moved_axes(Builder& builder, const AxisMapping& mapping, Values inputs, const Ints& moved) {
  const Node& node = mapping.node();
  // An axis that was counted from the end still is, since patterns look for -1.
  const int64_t gained = inputs[0]->rank() - std::ssize(moved);
  const auto renumbered = [&](int64_t axis) {
    const int64_t place = moved[normalize_axis(axis, static_cast<int>(moved.size()))];
    return axis < 0 && gained > 0 ? place - inputs[0]->rank() : place;
  };
  Attrs attrs = node.attrs;
  for (const std::string_view name : mapping.axis_attributes) attrs.set({name, renumbered(attrs.integer(name))});
  if (const int index = mapping.axes_input_index; index >= 0) {
    Ints axes = mapping.named_axes;
    std::ranges::transform(axes, axes.begin(), renumbered);
    inputs.resize(std::max<size_t>(inputs.size(), index + 1));
    inputs[index] = builder.ints(axes);
  }
  for (const auto& [index, runs] : mapping.per_axis_inputs)
    if (node.input(index)) inputs[index] = in_moved_order(builder, inputs[index], runs, moved);
  Node& copy = builder.node(node.op(), inputs, attrs);
  if (!node.sources.empty()) copy.sources = node.sources;
  return copy;
}

}  // namespace treadle::core
