#include "passes/cells/recurrence.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "ops/compose.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

bool is_all_zero(const Floats& numbers) { return std::ranges::count(numbers, 0) == std::ssize(numbers); }

// Sets the inputs of the op that are constants.
void add_weights(Builder& b, const Step& step, Values& operands) {
  Ints first_column{0};
  for (const Span& input : step.inputs) first_column.push_back(first_column.back() + input.width);
  const int64_t units = std::ssize(step.gates[0].bias), rows = units * step.cell.gates();
  const int64_t features = first_column.back(), state = step.after.h.width;

  Floats w(rows * features), r(rows * state), bias, peephole;
  for (const GateWeights& gate : step.gates) {
    const int64_t row = std::ssize(bias);
    for (const auto& [input, block] : gate.inputs) block.add_to(&w[row * features + first_column[input]], features);
    for (const Block& block : gate.recurrent) block.add_to(&r[row * state], state);
    bias.insert(bias.end(), gate.bias.begin(), gate.bias.end());
  }
  for (size_t gate = 0; step.cell.kind == Cell::Kind::LSTM && gate < step.gates.size(); ++gate) {
    if (gate == 2) continue;  // the candidate has none
    Floats numbers = step.gates[gate].peephole;
    numbers.resize(units);
    peephole.insert(peephole.end(), numbers.begin(), numbers.end());
  }

  const auto set = [&](RecurrentInput input, const Shape& shape, const Floats& numbers) {
    operands[input] = b.constant(Tensor::from_doubles(step.after.h.value->dtype(), shape, numbers));
  };
  set(kRecurrentW, {1, rows, features}, w);
  set(kRecurrentR, {1, rows, state}, r);
  set(kRecurrentBias, {1, rows}, bias);
  if (!is_all_zero(peephole)) set(kRecurrentPeephole, {1, 3 * units}, peephole);
  if (!is_all_zero(step.reset_bias)) set(kRecurrentResetBias, {1, units}, step.reset_bias);
  if (step.projection) {
    Floats projection(state * units);
    step.projection->add_to(projection.data(), units);
    set(kRecurrentProjection, {1, state, units}, projection);
  }
}

// To [leading..., N, columns].
Value* as_matrix(Builder& b, Value* x, int leading) {
  Ints units;
  for (int axis = leading; axis < x->rank() - 1; ++axis)
    if (x->dims()[axis] == 1) units.push_back(axis);
  x = units.empty() ? x : squeeze(b, x, units);
  return x->rank() == leading + 1 ? unsqueeze(b, x, {leading}) : x;
}

// An operand, and its axis of rows.
struct Rows {
  Value** operand;
  int axis;
  bool is_state = false;

  const Dim& count() const { return (*operand)->dims()[axis]; }
};

// The graph broadcast its operands against each other, which the op does not. A state may turn out to have a single
// row at run time, and is small enough to repeat in case it does.
void broadcast_rows(Builder& b, std::vector<Rows> all) {
  std::erase_if(all, [](const Rows& rows) { return !*rows.operand; });
  const auto widest = std::ranges::find_if(all, [](const Rows& rows) { return rows.count() != 1; });
  for (const Rows& rows : widest == all.end() ? std::vector<Rows>() : all) {
    if (rows.count() == widest->count() || (rows.count() != 1 && !rows.is_state)) continue;
    Value* ones = b.ints(Ints((*rows.operand)->rank() - rows.axis - 1, 1));
    *rows.operand = expand(b, *rows.operand, int_vector(b, {axis_size(b, *widest->operand, widest->axis), ones}));
  }
}

Value* as_int32_lengths(Builder& b, Value* lengths) {
  if (lengths->dtype() == DType::i32) return lengths;
  return cast(b, b.op("Clip", {lengths}, {{"alpha", 0}, {"beta", kMaxDimension}}), DType::i32);
}

}  // namespace

Node& build_recurrence(Builder& b, const Step& step, const RecurrenceInputs& inputs) {
  Values operands(kRecurrentInputCount), parts;
  add_weights(b, step, operands);
  for (Value* sequence : inputs.sequences) parts.push_back(as_matrix(b, sequence, 1));
  for (const auto& [input, state] : {std::pair(kRecurrentH0, inputs.h), std::pair(kRecurrentC0, inputs.c)})
    if (state) operands[input] = unsqueeze(b, as_matrix(b, state, 0), {0});
  if (inputs.lengths) operands[kRecurrentLengths] = as_int32_lengths(b, inputs.lengths);
  operands[kRecurrentMask] = inputs.mask;

  std::vector<Rows> rows;
  for (Value*& part : parts) rows.push_back({&part, 1});
  rows.insert(rows.end(), {{&operands[kRecurrentH0], 1, true},
                           {&operands[kRecurrentC0], 1, true},
                           {&operands[kRecurrentLengths], 0},
                           {&operands[kRecurrentMask], 1}});
  broadcast_rows(b, rows);
  operands[kRecurrentX] = concat(b, parts, 2);
  return b.node(step.cell.op_name(), operands, step.cell.attrs());
}

Value* columns_of(Builder& b, Value* whole, const Span& span) {
  return span.is_whole() ? whole : slice(b, whole, -1, span.offset, span.offset + span.width);
}

Value* shaped_like(Builder& b, Value* x, const Value* like) {
  const int leading = x->rank() - 2;
  if (like->rank() == 1) return squeeze(b, x, {leading});
  Ints units;
  for (int axis = 0; axis < like->rank() - 1; ++axis)
    if (axis != row_axis(like).value_or(0)) units.push_back(leading + axis);
  return units.empty() ? x : unsqueeze(b, x, units);
}

Value* final_state(Builder& b, const Node& recurrence, int output, const Value* like) {
  return shaped_like(b, squeeze(b, recurrence.output(output), {0}), like);
}

std::vector<Node*> nodes_of(const Step& step, const OuterValue& outer) {
  std::unordered_set<const Value*> given{step.before.h.value, step.before.c.value};
  for (const Span& input : step.inputs) given.insert(input.value);
  return cone_of({step.after.h.value}, [&](const Value* value) {
    return given.contains(value) || value->constant() || !is_float(value->dtype()) || constant_row(value, outer);
  });
}

void add_sources(const std::vector<Step>& steps, const OuterValue& outer, std::vector<std::string>& sources) {
  std::unordered_set<std::string> known(sources.begin(), sources.end());
  for (const Step& step : steps)
    for (const Node* node : nodes_of(step, outer))
      for (const std::string& source : node->sources)
        if (known.insert(source).second) sources.push_back(source);
}

std::string describe(const Node& recurrence) {
  const Cell cell = Cell::of(recurrence);
  const std::pair<bool, const char*> features[] = {
      {cell.gate.function == Unary::HardSigmoid, "hard sigmoid"},
      {cell.reset_after, "reset after"},
      {recurrence.input(kRecurrentPeephole), "peepholes"},
      {recurrence.input(kRecurrentProjection), "projection"},
      {cell.gate_clip + cell.cell_clip + cell.projection_clip > 0, "clipping"},
      {recurrence.input(kRecurrentLengths), "lengths"},
      {recurrence.input(kRecurrentMask), "mask"}};
  std::vector<std::string> present;
  for (const auto& [is_present, name] : features)
    if (is_present) present.emplace_back(name);
  return fmt::format("{} of {} units{}", cell.op_name(),
                     recurrence.input(kRecurrentR)->dims()[1].value() / cell.gates(),
                     present.empty() ? "" : fmt::format(" ({})", joined(present)));
}

}  // namespace treadle::core::passes
