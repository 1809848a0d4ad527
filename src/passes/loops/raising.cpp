// Reads and writes at the index become sliced and stacked ports.
#include <algorithm>

#include "ops/compose.h"
#include "passes/cleanup/lists.h"
#include "passes/loops/counters.h"
#include "passes/loops/sequences.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// A node that reads one position along one axis of its first input.
struct Read {
  int axis;
  Counter position;
};

std::optional<Read> read_by_gather(Counters& counters, const Node& node) {
  const auto position = node.attrs.integer("batch_dims") == 0 ? counters.of(node.input(1)) : std::nullopt;
  if (!position) return std::nullopt;
  return Read{normalize_axis(node.attrs.integer("axis"), node.input(0)->rank()), *position};
}

// Past the end a Slice gives nothing where a port fails, so the loop must stop short of it or fail there anyway.
std::optional<Read> read_by_slice(const LoopEdit& loop, Counters& counters, const Node& node) {
  const auto start = counters.of(node.input(1)), end = counters.of(node.input(2));
  const auto given_axis = node.input(3) ? scalar_of(node.input(3)) : 0.0;
  if (!start || !given_axis || end != Counter{start->start + 1, start->step} ||
      (node.input(4) && scalar_of(node.input(4)) != 1.0))
    return std::nullopt;
  const int axis = normalize_axis(static_cast<int64_t>(*given_axis), node.input(0)->rank());
  const Dim& size = node.input(0)->dims()[axis];
  const bool stays_inside =
      loop.count && is_at_most(loop.count, size) && (*start == Counter{0, 1} || *start == Counter{size - 1, -1});
  const bool is_squeezed = start->step > 0 && std::ranges::any_of(node.output()->users(), [&](const Node* user) {
                             const auto axes = user->is(op::Squeeze) ? constant_ints(user->input(1)) : std::nullopt;
                             return axes && (std::ranges::count(*axes, axis) > 0 ||
                                             std::ranges::count(*axes, axis - node.input(0)->rank()) > 0);
                           });
  return stays_inside || is_squeezed ? std::optional(Read{axis, *start}) : std::nullopt;
}

// The parameter of a new port that yields those positions of `source`, if they are a plain run.
Value* add_port_for(LoopEdit& loop, Value* source, const Read& read) {
  const auto& [start, step] = read.position;
  const bool is_reversed = step == -1 && (start == -1 || start == source->dims()[read.axis] - 1);
  const bool is_forward = step > 0 && start.is_constant() && start.value() >= 0;
  if (!is_reversed && !is_forward) return nullptr;
  if (is_forward) source = slice(loop.at.b, source, read.axis, start.value(), kOpenEnd, step);
  return loop.add_sliced(move_axis(loop.at.b, source, read.axis, 0), is_reversed);
}

bool raise_reads(LoopEdit& loop) {
  Counters counters(loop);
  bool changed = false;
  for (Node* node : loop.body.nodes()) {
    if (!node->is(op::Gather) && !node->is(op::Slice)) continue;
    Value* source = node->input(0);
    if (!source->type.has_rank() || (!loop.outer(source) && !source->constant())) continue;
    const auto read = node->is(op::Gather) ? read_by_gather(counters, *node) : read_by_slice(loop, counters, *node);
    Value* step = read ? add_port_for(loop, loop.on_first_iteration(source), *read) : nullptr;
    if (!step) continue;
    Builder inner(*node);
    for (int kept = node->is(op::Slice) ? 1 : node->input(1)->rank(); kept > 0; --kept)
      step = unsqueeze(inner, step, {read->axis});
    loop.replace(node->output(), step);
    changed = true;
  }
  return changed && loop.commit();
}

// The node that adds to a carried value on each iteration, if nothing else in the body sees that value.
Node* accumulation_of(const LoopEdit::Carried& port) {
  Node* write = port.param->only_user();
  const bool is_private = write && write == port.next->producer() && port.next->users().empty() &&
                          std::ranges::count(write->graph().results(), port.next) == 1;
  return is_private && port.output && write->input(0) == port.param ? write : nullptr;
}

// A list may hold tensors of different shapes, unless it is to be stacked.
bool may_stack(const LoopEdit& loop, const Value* element, const Value* output) {
  if (element->type.has_rank() && element->rank() == kMaxRank) return false;
  if (element->type.has_rank() && loop.at.knows(element->dims())) return true;
  const auto stacks = [](const Node* user) { return user->is(op::ListStack); };
  return std::ranges::any_of(output->users(), stacks);
}

Value* as_list(Builder& b, Value* stacked) { return b.op("ListFromTensor", {stacked}); }

std::optional<LoopEdit::Stacked> port_for_list_set(LoopEdit& loop, const LoopEdit::Carried& port, const Node& write) {
  const Node* maker = port.initial->producer(op::ListNew);
  if (!maker || !may_stack(loop, write.input(2), port.output)) return std::nullopt;
  Counters counters(loop);
  Value* length = maker->input(0);
  const auto position = counters.of(write.input(1)), size = counters.of(length);
  if (!position || !size) return std::nullopt;
  LoopEdit::Stacked stacked{write.input(2), length, false, port.output, as_list};

  // Keras keeps only the last step in a list of one element.
  if (*position == Counter{0} && *size == Counter{1}) {
    stacked.length = nullptr;
    stacked.finish = [](Builder& b, Value* steps) { return as_list(b, last_step_or_zeros(b, steps)); };
    return stacked.element->type.has_rank() ? std::optional(stacked) : std::nullopt;
  }
  stacked.reversed = *position == Counter{size->start - 1, -1};
  if (!stacked.reversed && *position != Counter{0, 1}) return std::nullopt;
  if (stacked.reversed || !write.attrs.flag("grow")) return stacked;
  if (*size == Counter{0}) {
    stacked.length = nullptr;
  } else {
    if (!loop.is_counted()) return std::nullopt;
    Builder& b = loop.at.b;
    stacked.length = b.op("Max", {cast(b, length, DType::i64), cast(b, loop.count, DType::i64)});
  }
  return stacked;
}

std::optional<LoopEdit::Stacked> port_for_list_insert(const LoopEdit& loop, const LoopEdit::Carried& port,
                                                      const Node& write) {
  const auto before = write.input(2) ? std::nullopt : elements_of(port.initial);
  if (!before || !may_stack(loop, write.input(1), port.output)) return std::nullopt;
  // The steps' sizes must be known, for them to fit the earlier elements even when there are no iterations.
  if (!std::ranges::all_of(*before, [&](const Value* first) { return first && same_shape(first, write.input(1)); }))
    return std::nullopt;
  const auto finish = [before](Builder& b, Value* steps) {
    return as_list(b, before->empty() ? steps : concat(b, {stack(b, *before, 0), steps}, 0));
  };
  return LoopEdit::Stacked{write.input(1), nullptr, false, port.output, finish};
}

// so_far = Concat(so_far, step), which copies everything on each iteration.
std::optional<LoopEdit::Stacked> port_for_concat(const LoopEdit& loop, const LoopEdit::Carried& port,
                                                 const Node& write) {
  Value* step = write.input(1);
  if (write.inputs().size() != 2 || !step->type.has_rank() || step->rank() == kMaxRank || !loop.at.knows(step->dims()))
    return std::nullopt;
  const int axis = normalize_axis(write.attrs.integer("axis"), step->rank());
  const auto finish = [axis, initial = port.initial](Builder& b, Value* steps) {
    return concat(b, {initial, merge_axes(b, move_axis(b, steps, 0, axis), axis)}, axis);
  };
  return LoopEdit::Stacked{step, nullptr, false, port.output, finish};
}

// zeros[index] = step
std::optional<LoopEdit::Stacked> port_for_scatter(LoopEdit& loop, const LoopEdit::Carried& port, Node& write) {
  Value *place = write.input(1), *step = write.input(2);
  if (write.attrs.text("reduction") != "none" || splat_of(port.initial) != 0.0 || write.is_dynamic ||
      port.initial->rank() == 0)
    return std::nullopt;
  const Dims& dims = port.initial->dims();
  const auto position = Counters(loop).of(place);
  const bool is_reversed = position == Counter{dims[0] - 1, -1};
  if (!is_reversed && position != Counter{0, 1}) return std::nullopt;
  Builder inner(write);
  for (int extra = place->rank() - 1; extra > 0; --extra) step = squeeze(inner, step, {0});
  if (step->dims() != Dims(dims.begin() + 1, dims.end())) return std::nullopt;
  return LoopEdit::Stacked{step, axis_size(loop.at.b, port.initial, 0), is_reversed, port.output};
}

bool raise_writes(LoopEdit& loop) {
  bool changed = false;
  for (LoopEdit::Carried& port : loop.carried) {
    Node* write = accumulation_of(port);
    if (!write) continue;
    const auto stacked = write->is(op::ListSet)      ? port_for_list_set(loop, port, *write)
                         : write->is(op::ListInsert) ? port_for_list_insert(loop, port, *write)
                         : write->is(op::Concat)     ? port_for_concat(loop, port, *write)
                         : write->is(op::ScatterND)  ? port_for_scatter(loop, port, *write)
                                                     : std::nullopt;
    if (!stacked) continue;
    loop.stacked.push_back(*stacked);
    port.output = nullptr;
    changed = true;
  }
  return changed && loop.commit();
}

}  // namespace

Rewrites loop_raising_rewrites() {
  return {{"raise_reads", on_loop<raise_reads>}, {"raise_writes", on_loop<raise_writes>}};
}

}  // namespace treadle::core::passes
