// Simpler inputs and outputs for a recurrent op.
#include <algorithm>

#include "ops/compose.h"
#include "ops/recurrent.h"
#include "passes/loops/sequences.h"
#include "passes/slicing.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

bool drop_zero_states(Site& at) {
  if (!is_recurrent(at.node)) return false;
  Values inputs = at.node.inputs();
  for (const size_t state : {kRecurrentH0, kRecurrentC0})
    if (at.node.input(state) && splat_of(inputs[state]) == 0.0) inputs[state] = nullptr;
  return inputs != at.node.inputs() && at.replace(at.b.copy(at.node, inputs).outputs());
}

// After a single step y is h, and readers of either should be seen to read the same value.
bool read_one_step_as_state(Site& at) {
  const Node& node = at.node;
  if (!is_recurrent(node) || node.output()->dims()[0] != 1 || Cell::of(node).directions() == 2 ||
      !node.output(0)->is_used() || !node.output(1)->is_used() || node.input(kRecurrentLengths) ||
      node.input(kRecurrentMask))
    return false;
  Values outputs = at.b.copy(node, node.inputs()).outputs();
  outputs[0] = unsqueeze(at.b, outputs[1], {2});
  return at.replace(outputs);
}

// For each row of the weights, the one column that is not zero.
std::optional<Ints> selected_columns(const Tensor& weights) {
  const int64_t width = weights.shape.back();
  Ints columns(weights.shape.count(0, 2), -1);
  for (int64_t i = 0; i < weights.count(); ++i) {
    if (weights.get(i) == 0) continue;
    if (columns[i / width] >= 0) return std::nullopt;
    columns[i / width] = i % width;
  }
  return std::ranges::count(columns, -1) == 0 ? std::optional(columns) : std::nullopt;
}

// The constant that is added to each row, if there is one, and what it is added to.
Operand bias_of(Value* x) {
  const Operand none{nullptr, x};
  const Operand bias = x->producer(op::Add) ? constant_operand(*x->producer()).value_or(none) : none;
  const bool is_row = bias.value && bias.value->rank() > 0 && bias.value->dims().back() == x->dims().back() &&
                      product(bias.value->dims()) == x->dims().back();
  return is_row ? bias : none;
}

// A loop that was handed its input already projected gives input weights that merely pick columns.
bool absorb_input_projection(Site& at) {
  const Node& node = at.node;
  if (!is_recurrent(node) || node.is_dynamic || !node.input(kRecurrentW)->constant()) return false;
  Value *x = node.input(kRecurrentX), *w = node.input(kRecurrentW);
  const Node* transposed = x->producer(op::Transpose);
  if (transposed && axis_before(*transposed, 2) == 2) x = transposed->input(0);
  const Operand bias = bias_of(x);
  const Node* matmul = bias.other->producer(op::MatMul);
  if (!matmul || !matmul->input(1)->constant() || matmul->input(1)->rank() != 2 || !same_shape(matmul->output(), x))
    return false;
  const auto columns = selected_columns(*w->constant());
  if (!columns) return false;

  Builder& b = at.b;
  Value* picked =
      b.constant(Tensor::from_ints(DType::i64, {w->constant()->shape[0], w->constant()->shape[1]}, *columns));
  Value* scales = reduce(b, "ReduceSum", w, {2}, false);
  Values inputs = node.inputs();
  inputs.resize(kRecurrentInputCount);
  inputs[kRecurrentX] =
      x == node.input(kRecurrentX) ? matmul->input(0) : b.copy(*transposed, {matmul->input(0)}).output();
  inputs[kRecurrentW] = mul(b, gather(b, transpose(b, matmul->input(1), {1, 0}), picked, 0), unsqueeze(b, scales, {2}));
  if (bias.value) {
    Value* added = mul(b, gather(b, reshape(b, bias.value, Ints{-1}), picked, 0), scales);
    inputs[kRecurrentBias] = inputs[kRecurrentBias] ? add(b, inputs[kRecurrentBias], added) : added;
  }
  return inputs[kRecurrentW]->constant() && at.replace(b.copy(node, inputs).outputs());
}

// One direction's part of a recurrence's y.
struct Output {
  const Node* node;
  int direction;
  bool is_reversed;
};

// Follows the axes of steps and of units, which must be the last, back to y.
std::optional<Output> output_behind(const Value* value, int time_axis) {
  Output output{nullptr, 0, false};
  bool is_one_direction = false;
  for (int unit_axis = value->rank() - 1; (output.node = value->producer()) != nullptr; value = output.node->input(0)) {
    if (is_recurrent(*output.node)) {
      is_one_direction |= Cell::of(*output.node).directions() == 1;
      const bool is_y = value->index() == 0 && time_axis == 0 && unit_axis == 3;
      return is_y && is_one_direction ? std::optional(output) : std::nullopt;
    }
    const bool may_pick = output.node->is(op::Slice) || output.node->is(op::Gather);
    const Pick pick = may_pick ? pick_of(output.node->output()).value_or(Pick{}) : Pick{};
    if (reversed_axis_of(*output.node) == time_axis) {
      output.is_reversed = !output.is_reversed;
    } else if (pick.axis == 2 && value->rank() == 4 && pick.source->producer() &&
               is_recurrent(*pick.source->producer())) {
      output.direction = static_cast<int>(pick.index);
      is_one_direction = true;
    } else {
      const auto time = axis_before(*output.node, time_axis), units = axis_before(*output.node, unit_axis);
      if (!time || !units) return std::nullopt;
      time_axis = *time;
      unit_axis = *units;
    }
  }
  return std::nullopt;
}

// Reading the final state in place of the last step's output often leaves y unread, and so unwritten.
bool last_step_by_state(Site& at) {
  if ((!at.node.is(op::Gather) && !at.node.is(op::Slice)) || at.node.is_dynamic) return false;
  Value* padded = sequence_of_last_step(at.node);
  const auto pick = padded ? Pick{padded, 0, -1} : pick_of(at.node.output());
  const auto output = pick ? output_behind(pick->source, pick->axis) : std::nullopt;
  if (!output) return false;
  const Node& node = *output->node;
  const Cell cell = Cell::of(node);
  const bool ends_at_front = cell.is_backward(output->direction) != output->is_reversed;
  const bool is_last =
      ends_at_front ? pick->index == 0 : pick->index == -1 || node.output()->dims()[0] == pick->index + 1;
  const bool starts_at_zero = !node.input(kRecurrentH0);
  const bool shows_state = (!node.input(kRecurrentLengths) && !node.input(kRecurrentMask)) ||
                           cell.skipped == Cell::Skipped::state ||
                           (cell.skipped == Cell::Skipped::repeat && starts_at_zero);
  // Where the other steps are read too, the pick belongs to a run that a Concat may put together again.
  if (!is_last || !shows_state || (padded && !starts_at_zero) || pick->source->users().size() > 1) return false;
  Value* state = slice(at.b, node.output(1), 0, output->direction, output->direction + 1);
  Value* view = at.view_as(state, at.node.output()->dims());
  return view && at.replace(view);
}

}  // namespace

Rewrites recurrence_rewrites() {
  return {{"drop_zero_states", drop_zero_states},
          {"read_one_step_as_state", read_one_step_as_state},
          {"absorb_input_projection", absorb_input_projection},
          {"last_step_by_state", last_step_by_state}};
}

}  // namespace treadle::core::passes
