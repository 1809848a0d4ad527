// PyTorch exports its cell modules as recurrent ops of one step.
#include "passes/cells/step.h"

namespace treadle::core::passes {
namespace {

bool takes_one_plain_step(const Node& node) {
  if (!is_recurrent(node) || node.is_dynamic || node.output()->dims()[0] != 1 || !is_rows(node.input(kRecurrentX)))
    return false;
  for (int input = kRecurrentW; input < kRecurrentInputCount; ++input) {
    const bool is_state = input == kRecurrentH0 || input == kRecurrentC0;
    if (node.input(input) && !is_state && !node.input(input)->constant()) return false;
  }
  return Cell::of(node).directions() == 1 && !node.input(kRecurrentLengths) && !node.input(kRecurrentMask);
}

Span span_of(Value* value) { return value ? FormReader::origin(Span::all_of(value)) : Span(); }

// Rows [first, first + count) of the one direction's matrix.
Block rows_of(const Value* weights, int64_t first, int64_t count) {
  const Shape& shape = weights->constant()->shape;
  return {weights->constant()->reshaped({shape[1], shape[2]}), true, 0, first, Floats(shape[2], 1), Floats(count, 1)};
}

Floats part_of(const Value* vector, int64_t first, int64_t count) {
  Floats part(count);
  for (int64_t i = 0; vector && i < count; ++i) part[i] = vector->constant()->get(first + i);
  return part;
}

}  // namespace

std::optional<Step> read_op_step(const Span& h, const States& before) {
  const Node* node = h.value->producer();
  if (!node || h.value->index() != 1 || !h.is_whole() || !takes_one_plain_step(*node) ||
      span_of(node->input(kRecurrentH0)) != before.h || span_of(node->input(kRecurrentC0)) != before.c ||
      node->is(op::LSTM) != (before.c.value != nullptr))
    return std::nullopt;
  Step step{Cell::of(*node),
            before,
            {h, span_of(node->is(op::LSTM) ? node->output(2) : nullptr)},
            {span_of(node->input(kRecurrentX))}};
  step.cell.direction = Cell::Direction::forward;
  const int64_t units = node->input(kRecurrentR)->dims()[1].value() / step.cell.gates();
  for (int64_t gate = 0; gate < step.cell.gates(); ++gate)
    step.gates.push_back({{{0, rows_of(node->input(kRecurrentW), gate * units, units)}},
                          {rows_of(node->input(kRecurrentR), gate * units, units)},
                          part_of(node->input(kRecurrentBias), gate * units, units),
                          part_of(node->input(kRecurrentPeephole), std::min<int64_t>(gate, 2) * units, units)});
  step.reset_bias = part_of(node->input(kRecurrentResetBias), 0, units);
  if (const Value* projection = node->input(kRecurrentProjection)) step.projection = rows_of(projection, 0, h.width);
  return step;
}

}  // namespace treadle::core::passes
