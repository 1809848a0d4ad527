#include "passes/loops/sequences.h"

#include <algorithm>

#include "ops/compose.h"
#include "passes/loops/batching.h"
#include "passes/loops/counters.h"
#include "passes/slicing.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Whether the node can fail on no data at all, given that its shape rule has left nothing to check.
bool is_total(const Node& node) {
  if (node.is_dynamic || !node.checks.empty() || node.region_count() > 0) return false;
  if (node.is(op::Gather) && scalar_of(node.input(1))) {
    const auto pick = pick_of(node.output());
    return pick && pick->index >= 0 && at_least(pick->source->dims()[pick->axis], pick->index + 1) == Truth::yes;
  }
  // Indices and lengths may be out of range, and no shape rule sees that.
  const auto is_index = [&](int i) {
    return node.input(i) && !is_float(node.input(i)->dtype()) && !node.op().is_size_input(i);
  };
  if (node.op().has(kElementwise) || node.is_any({op::Concat, op::MatMul, op::Pad})) return true;
  for (int i = 1; i < std::ssize(node.inputs()); ++i)
    if (is_index(i)) return false;
  return !node.is_any({op::ArgMax, op::ArgMin});
}

}  // namespace

Sequences::Sequences(LoopEdit& loop, Value* steps) : loop_(loop), steps_(steps) {}

// A node that may fail moves only if the loop would have run it on the same data.
bool Sequences::may_move(const Node& node, bool is_invariant) const {
  if (is_total(node)) return true;
  const auto iterations = loop_.count ? contents_of(loop_.count) : std::nullopt;
  if (is_invariant)
    return !loop_.condition && iterations && iterations->lower_bound() > 0 && !node.output()->type.is_list;
  const auto steps = contents_of(steps_);
  return loop_.is_counted() && !node.is_dynamic && (steps_ == loop_.count || (iterations && iterations == steps));
}

Value* Sequences::lifted(Value* inner) {
  if (const auto known = lifted_.find(inner); known != lifted_.end()) return known->second;
  Builder& b = loop_.at.b;
  Value* result = nullptr;
  if (loop_.dependence(inner) == LoopEdit::kNothing) {
    result = loop_.on_first_iteration(inner);
  } else if (steps_ && inner == loop_.index) {
    result = iota(b, cast(b, reshape(b, steps_, Ints{}), DType::i64));
  } else if (const LoopEdit::Sliced* port = steps_ ? loop_.sliced_port(inner) : nullptr) {
    result = first_steps(b, port->reversed ? reverse(b, port->sequence, 0) : port->sequence, steps_);
  }
  return lifted_[inner] = result;
}

Value* Sequences::lift(const Node& node) {
  std::vector<BatchedInput> inputs;
  for (Value* input : node.inputs()) {
    inputs.push_back({input ? lifted(input) : nullptr, input && loop_.dependence(input) != LoopEdit::kNothing});
    if (input && !inputs.back().value) return nullptr;
  }
  const bool is_invariant = loop_.dependence(node.output()) == LoopEdit::kNothing;
  if (node.output_count() != 1 || !may_move(node, is_invariant)) return nullptr;
  return is_invariant ? loop_.on_first_iteration(node.output()) : batch(loop_.at, node, inputs);
}

void Sequences::lift_cone(Value* inner) {
  const auto is_given = [&](const Value* value) {
    return lifted_.contains(value) || (value->type.contents && loop_.dependence(value) == LoopEdit::kNothing);
  };
  for (const Node* node : cone_of({inner}, is_given)) {
    Value* result = lift(*node);
    for (const Value* output : node->outputs()) lifted_[output] = result;
  }
}

Value* Sequences::invariant(Value* inner) {
  if (loop_.dependence(inner) != LoopEdit::kNothing) return nullptr;
  lift_cone(inner);
  return lifted(inner);
}

Value* Sequences::sequence(Value* inner) {
  if (!steps_ || (loop_.dependence(inner) & LoopEdit::kState) != 0 || !is_tensor_with_rank(inner) ||
      inner->rank() == kMaxRank)
    return nullptr;
  lift_cone(inner);
  Value* result = lifted(inner);
  if (!result || loop_.dependence(inner) != LoopEdit::kNothing) return result;
  Builder& b = loop_.at.b;
  Value* length = b.op("Max", {steps_, scalar_like(b, steps_, 0)});
  return expand(b, unsqueeze(b, result, {0}), int_vector(b, {length, shape_of(b, result)}));
}

Value* first_steps(Builder& b, Value* sequence, Value* count) {
  count = reshape(b, count, Ints{});
  if (!sequence->type.has_rank() || !is_at_most(count, sequence->dims()[0]))
    return gather(b, sequence, iota(b, count), 0);
  if (contents_of(count) == sequence->dims()[0]) return sequence;
  Value* zero = scalar_like(b, count, 0);
  return slice_between(b, sequence, 0, zero, b.op("Max", {count, zero}));
}

Value* last_step_or_zeros(Builder& b, Value* sequence) {
  if (sequence->dims()[0].lower_bound() == 0)
    sequence = pad_steps(b, slice(b, sequence, 0, -1, kOpenEnd), b.integer(1), b.integer(0));
  return gather(b, sequence, b.ints({-1}), 0);
}

Value* sequence_of_last_step(const Node& node) {
  const Node* pad = node.is(op::Gather) ? node.input(0)->producer(op::Pad) : nullptr;
  if (!pad || scalar_of(node.input(1)) != -1.0 || node.attrs.integer("axis") != 0 || pad->input(2) ||
      pad->attrs.text("mode") != "constant" || !pad->input(0)->producer(op::Slice))
    return nullptr;
  const auto amounts = constant_ints(pad->input(1));
  const auto last = single_slice_of(*pad->input(0)->producer());
  const bool matches = amounts && last && last->axis == 0 && last->start == -1 && last->end >= kMaxDimension &&
                       last->step == 1 && amounts->front() == 1 &&
                       std::ranges::count(*amounts, 0) + 1 == std::ssize(*amounts);
  return matches ? pad->input(0)->producer()->input(0) : nullptr;
}

Value* pad_steps(Builder& b, Value* sequence, Value* before, Value* after) {
  Value* none = b.ints(Ints(sequence->rank() - 1, 0));
  return b.op("Pad", {sequence, int_vector(b, {before, none, after, none})});
}

}  // namespace treadle::core::passes
