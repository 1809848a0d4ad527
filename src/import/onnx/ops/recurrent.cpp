#include "ops/recurrent.h"

#include "import/onnx/ops/shared.h"

namespace treadle::onnx {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kH0, kC0, kPeephole };

// One cell for each direction: ONNX lets them have different activations.
std::vector<Cell> read_cells(const SourceNode& n, Cell::Kind kind) {
  Cell cell;
  cell.kind = kind;
  cell.direction = static_cast<Cell::Direction>(n.choice("direction", {"forward", "reverse", "bidirectional"}));
  cell.gate_clip = n.real("clip", 0);
  cell.reset_after = n.flag("linear_before_reset");
  cell.coupled = n.flag("input_forget");
  std::vector<Cell> cells(cell.directions(), cell);

  const std::vector<std::string> names = n.texts("activations");
  if (names.empty()) return cells;
  Floats alphas = n.reals("activation_alpha"), betas = n.reals("activation_beta");
  auto name = names.begin();
  const auto next = [&] {
    require(name != names.end(), "there are only {} activations, which is too few", names.size());
    return named_activation(*name++, alphas, betas);
  };
  for (Cell& each : cells) {
    if (kind != Cell::Kind::RNN) each.gate = next();
    each.candidate = next();
    if (kind == Cell::Kind::LSTM) each.output = next();
  }
  return cells;
}

// Picks the gates that lie along axis 1 in another order.
Value* reordered(Builder& b, Value* gates, const Ints& order) {
  return merge_axes(
      b, gather(b, split_axis(b, gates, 1, {b.integer(std::ssize(order)), b.integer(-1)}), b.ints(order), 1), 1);
}

// ONNX has a bias for the input and one for the state. Only where a GRU's reset gate scales the second do they differ.
void read_bias(Builder& b, Value* both, const Cell& cell, Values& inputs) {
  Values halves = split_evenly(b, both, 1, 2);
  if (cell.reset_after) {
    const Values gates = split_evenly(b, halves[1], 1, 3);
    inputs[kRecurrentResetBias] = gates[2];
    halves[1] = concat(b, {gates[0], gates[1], fill_like(b, gates[2], 0)}, 1);
  }
  inputs[kRecurrentBias] = add(b, halves[0], halves[1]);
}

Values read_inputs(Builder& b, const SourceNode& n, const Cell& cell) {
  const auto time_first = [&](Value* x) { return x && n.flag("layout") ? transpose(b, x, {1, 0, 2}) : x; };
  Values inputs(kRecurrentInputCount);
  inputs[kRecurrentX] = time_first(n.in(kX));
  inputs[kRecurrentW] = n.in(kW);
  inputs[kRecurrentR] = n.in(kR);
  inputs[kRecurrentH0] = time_first(n.optional(kH0));
  if (n.optional(kBias)) read_bias(b, n.in(kBias), cell, inputs);
  if (n.optional(kLengths)) inputs[kRecurrentLengths] = cast(b, n.in(kLengths), DType::i32);
  if (cell.kind != Cell::Kind::LSTM) return inputs;

  inputs[kRecurrentC0] = time_first(n.optional(kC0));
  // ONNX's order is i o f g.
  for (const int input : {kRecurrentW, kRecurrentR, kRecurrentBias})
    if (inputs[input]) inputs[input] = reordered(b, inputs[input], {0, 2, 3, 1});
  if (n.optional(kPeephole)) inputs[kRecurrentPeephole] = reordered(b, n.in(kPeephole), {0, 2, 1});
  return inputs;
}

Values run_one_direction(Builder& b, Cell cell, Values inputs, int direction) {
  cell.direction = direction == 0 ? Cell::Direction::forward : Cell::Direction::backward;
  for (int input = 0; input < kRecurrentInputCount; ++input)
    if (inputs[input] && input != kRecurrentX && input != kRecurrentLengths)
      inputs[input] = slice(b, inputs[input], 0, direction, direction + 1);
  return b.node(cell.op_name(), inputs, cell.attrs()).outputs();
}

Values run_cells(Builder& b, const std::vector<Cell>& cells, const Values& inputs) {
  if (cells.front() == cells.back()) return b.node(cells[0].op_name(), inputs, cells[0].attrs()).outputs();
  Values outputs = run_one_direction(b, cells[0], inputs, 0);
  const Values backward = run_one_direction(b, cells[1], inputs, 1);
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = concat(b, {outputs[i], backward[i]}, i == 0 ? 2 : 0);
  return outputs;
}

template <Cell::Kind kKind>
Values recurrent(Builder& b, SourceNode& n) {
  const std::vector<Cell> cells = read_cells(n, kKind);
  Values outputs = run_cells(b, cells, read_inputs(b, n, cells[0]));
  const bool batch_first = n.flag("layout");
  outputs[0] = transpose(b, outputs[0], batch_first ? Ints{1, 0, 2, 3} : Ints{0, 2, 1, 3});
  for (size_t i = 1; i < outputs.size() && batch_first; ++i) outputs[i] = transpose(b, outputs[i], {1, 0, 2});
  return outputs;
}

const OpFamily kFamily("Recurrence", {
                                         {"GRU", recurrent<Cell::Kind::GRU>},
                                         {"LSTM", recurrent<Cell::Kind::LSTM>},
                                         {"RNN", recurrent<Cell::Kind::RNN>},
                                     });

}  // namespace
}  // namespace treadle::onnx
