// Work that does not depend on a loop's state leaves the loop: done once if it is invariant, and for all steps at
// once if it reads slices.
#include <algorithm>

#include "ops/compose.h"
#include "passes/loops/counters.h"
#include "passes/loops/sequences.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

bool is_stateless(LoopEdit& loop, const Value* value) { return (loop.dependence(value) & LoopEdit::kState) == 0; }

bool reads_slices_only(LoopEdit& loop, const Value* value) {
  return is_stateless(loop, value) && (loop.dependence(value) & LoopEdit::kSlices) != 0;
}

bool hoist_invariants(LoopEdit& loop) {
  Sequences sequences(loop, nullptr);
  bool changed = false;
  for (const Node* node : loop.body.nodes()) {
    Value* outer = node->is(op::Const) || node->output_count() != 1 ? nullptr : sequences.invariant(node->output());
    // A constant would only be copied back in.
    if (!outer || outer->constant()) continue;
    loop.replace(node->output(), loop.add_invariant(outer));
    changed = true;
  }
  return changed && loop.commit();
}

// Concat(x, h) . W becomes x . W1 + h . W2, of which the first can leave the loop.
bool split_joint_products(LoopEdit& loop) {
  bool changed = false;
  for (Node* node : loop.body.nodes()) {
    const Node* joined = node->is(op::MatMul) ? node->input(0)->producer(op::Concat) : nullptr;
    Value* weights = node->input(1);
    if (!joined || !weights->constant() || weights->rank() != 2 || !is_float(weights->dtype()) || joined->is_dynamic ||
        is_stateless(loop, joined->output()))
      continue;
    const Values& parts = joined->inputs();
    const auto is_input = [&](const Value* part) { return reads_slices_only(loop, part); };
    const auto has_fixed_width = [](const Value* part) { return part->dims().back().is_constant(); };
    const int rank = joined->output()->rank();
    if (normalize_axis(joined->attrs.integer("axis"), rank) != rank - 1 || std::ranges::none_of(parts, is_input) ||
        !std::ranges::all_of(parts, has_fixed_width))
      continue;

    Builder b(*node);
    Values operands[2], blocks[2];
    int64_t row = 0;
    for (Value* part : parts) {
      const int64_t width = part->dims().back().value();
      operands[is_input(part)].push_back(part);
      blocks[is_input(part)].push_back(slice(b, weights, 0, row, row + width));
      row += width;
    }
    const auto product = [&](int side) {
      return b.op("MatMul", {concat(b, operands[side], -1), concat(b, blocks[side], 0)});
    };
    Value* from_inputs = product(1);
    loop.replace(node->output(), add(b, from_inputs, product(0)));
    changed = true;
  }
  return changed && loop.commit();
}

// How many steps to compute ahead. The whole of the sequences is best: its size is known early, and needs no copy.
Value* steps_to_hoist(LoopEdit& loop) {
  const auto has_first_length = [&](const LoopEdit::Sliced& port) {
    return port.sequence->type.has_rank() && port.sequence->dims()[0] == loop.sliced[0].sequence->dims()[0];
  };
  if (loop.is_counted() && contents_of(loop.count)) return loop.count;
  if (!loop.sliced.empty() && std::ranges::all_of(loop.sliced, has_first_length))
    return axis_size(loop.at.b, loop.sliced[0].sequence, 0);
  return loop.is_counted() ? loop.count : nullptr;
}

int64_t free_sizes(const Value* value) {
  return std::ranges::count_if(value->dims(), [](const Dim& dim) { return !dim.is_constant(); });
}

bool is_worth_hoisting(LoopEdit& loop, const Node& node, const std::unordered_set<const Value*>& hoisted) {
  if (node.output_count() != 1 || node.is_dynamic || node.region_count() > 0) return false;
  const Value* output = node.output();
  // Counters are cheap where they are, but a mask that compares them with lengths would reach the device each
  // iteration.
  if (loop.dependence(output) == LoopEdit::kIndex)
    return output->dtype() == DType::boolean && !has_one_element(output) && free_sizes(output) <= 1 &&
           !loop.sliced.empty();
  if (!reads_slices_only(loop, output)) return false;
  int64_t most = 0;
  for (const Value* input : node.inputs()) {
    if (!input || !reads_slices_only(loop, input)) continue;
    if (input->producer() && !hoisted.contains(input)) return false;
    most = std::max(most, free_sizes(input));
  }
  // A step that spans a dynamic dimension which its slices lack, as attention's scores do, would take quadratic memory.
  return free_sizes(output) <= most;
}

bool hoist_sequences(LoopEdit& loop) {
  Sequences sequences(loop, steps_to_hoist(loop));
  std::unordered_set<const Value*> hoisted;
  std::vector<std::pair<Value*, Value*>> moves;
  for (const Node* node : loop.body.nodes()) {
    Value* sequence = is_worth_hoisting(loop, *node, hoisted) ? sequences.sequence(node->output()) : nullptr;
    if (!sequence) continue;
    hoisted.insert(node->output());
    moves.emplace_back(node->output(), sequence);
  }
  for (const auto& [inner, sequence] : moves) loop.replace(inner, loop.add_sliced(sequence));
  return !moves.empty() && loop.commit();
}

Value* stacked_outside(LoopEdit& loop, Sequences& sequences, const LoopEdit::Stacked& port) {
  const auto length = port.length ? contents_of(port.length) : std::nullopt;
  if (port.length && !(length && is_at_most(loop.count, *length))) return nullptr;
  Value* steps = sequences.sequence(port.element);
  if (!steps) return nullptr;
  Builder& b = loop.at.b;
  if (length && steps->dims()[0] != *length)
    steps = pad_steps(b, steps, b.integer(0), sub(b, cast(b, port.length, DType::i64), axis_size(b, steps, 0)));
  return port.reversed ? reverse(b, steps, 0) : steps;
}

Value* last_value_outside(LoopEdit& loop, Sequences& sequences, const LoopEdit::Carried& port) {
  Value* steps = same_shape(port.initial, port.next) ? sequences.sequence(port.next) : nullptr;
  if (!steps || !loop.at.knows(port.next->dims())) return nullptr;
  Builder& b = loop.at.b;
  if (splat_of(port.initial) == 0.0) return squeeze(b, last_step_or_zeros(b, steps), {0});
  return element(b, concat(b, {unsqueeze(b, port.initial, {0}), slice(b, steps, 0, -1, kOpenEnd)}, 0), 0, -1);
}

// Outputs that are just slices put back together, which is all that hoisting leaves of a loop without state.
bool hoist_outputs(LoopEdit& loop) {
  if (!loop.is_counted()) return false;
  Sequences sequences(loop, loop.count);
  bool changed = false;
  const auto resolve = [&](Value*& output, Value* value) {
    if (value) loop.resolve(output, value);
    changed |= value != nullptr;
  };
  for (LoopEdit::Stacked& port : loop.stacked)
    if (port.output && !port.element->producer()) resolve(port.output, stacked_outside(loop, sequences, port));
  for (LoopEdit::Carried& port : loop.carried)
    if (port.output && loop.sliced_port(port.next)) resolve(port.output, last_value_outside(loop, sequences, port));
  return changed && loop.commit();
}

}  // namespace

Rewrites hoisting_rewrites() {
  return {{"hoist_invariants", on_loop<hoist_invariants>},
          {"split_joint_products", on_loop<split_joint_products>},
          {"hoist_sequences", on_loop<hoist_sequences>},
          {"hoist_outputs", on_loop<hoist_outputs>}};
}

}  // namespace treadle::core::passes
