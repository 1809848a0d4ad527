#include "ops/recurrent.h"

#include "import/onnx/ops/quantize.h"
#include "ops/checks.h"
#include "ops/control_flow.h"

namespace treadle::core::onnx {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kH0, kC0, kPeephole, kWScale, kWZeroPoint, kRScale, kRZeroPoint };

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

// ONNX's order is i o f g.
Value* in_gate_order(Builder& b, const Cell& cell, Value* gates) {
  return cell.kind == Cell::Kind::LSTM ? reordered(b, gates, {0, 2, 3, 1}) : gates;
}

// ONNX Runtime's quantiser stores weights transposed, with a scale for each direction or for each of its units.
Value* read_weights(Builder& b, const SourceNode& n, const Cell& cell, Input weights, Input scale) {
  if (n.op_type() != "DynamicQuantizeLSTM") return in_gate_order(b, cell, n.in(weights));
  Value* values = transpose(b, n.in(weights), {0, 2, 1});
  const auto per_row = [&](Value* parameter) {
    Value* rows = reshape(b, parameter, int_vector(b, {axis_size(b, values, 0), b.ints({-1, 1})}));
    return in_gate_order(b, cell, expand(b, rows, int_vector(b, {axis_size(b, values, 1), b.integer(1)})));
  };
  return b.op(op::Dequantize, {in_gate_order(b, cell, values), per_row(n.in(scale)), per_row(n.in(scale + 1))},
              {{"rounds_input", true}});
}

Values read_inputs(Builder& b, const SourceNode& n, const Cell& cell) {
  const auto time_first = [&](Value* x) { return x && n.flag("layout") ? transpose(b, x, {1, 0, 2}) : x; };
  Values inputs(kRecurrentInputCount);
  inputs[kRecurrentX] = time_first(n.in(kX));
  inputs[kRecurrentW] = read_weights(b, n, cell, kW, kWScale);
  inputs[kRecurrentR] = read_weights(b, n, cell, kR, kRScale);
  inputs[kRecurrentH0] = time_first(n.optional(kH0));
  if (n.optional(kBias)) read_bias(b, n.in(kBias), cell, inputs);
  if (n.optional(kLengths))
    inputs[kRecurrentLengths] =
        cast(b, checked_lengths(b, n.in(kLengths), axis_size(b, inputs[kRecurrentX], 0)), DType::i32);
  if (cell.kind != Cell::Kind::LSTM) return inputs;

  inputs[kRecurrentC0] = time_first(n.optional(kC0));
  if (inputs[kRecurrentBias]) inputs[kRecurrentBias] = in_gate_order(b, cell, inputs[kRecurrentBias]);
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

// A depthwise convolution over time that carries the steps which the next call will need.
Values causal_conv(Builder& b, SourceNode& n) {
  Value *x = n.in(0), *history = sub(b, axis_size(b, n.in(1), 2), 1.0);
  Value* past = n.optional(3) ? n.in(3) : fill(b, int_vector(b, {axis_sizes(b, x, 0, 2), history}), x->dtype(), 0);
  Value* steps = concat(b, {past, x}, 2);
  Value* y = b.op("Conv", {steps, n.in(1), n.optional(2)}, {{"groups", n.in(1)->type.dim(0).value()}});
  if (n.choice("activation", {"none", "silu", "swish"}) != 0) y = b.op("Swish", {y});
  return {y, slice_between(b, steps, 2, axis_size(b, x, 2), b.integer(kOpenEnd))};
}

// Each head's state is a matrix from keys to values, which decays and gains an outer product at every step.
Values linear_attention(Builder& b, SourceNode& n) {
  enum Rule : uint8_t { kGatedDelta, kGated, kDelta, kLinear };
  const int rule = n.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule == kGatedDelta || rule == kGated, corrects = rule == kGatedDelta || rule == kDelta;
  const int64_t heads = n.integer("kv_num_heads");
  // [steps, batch, heads, rows, columns]
  const auto matrices = [&](int input, const Ints& sizes) {
    return transpose(b, split_axis(b, widened(b, n.in(input)), 2, {b.ints(sizes)}), {1, 0, 2, 3, 4});
  };
  require(heads > 0, "kv_num_heads must be positive");
  Value* queries = matrices(0, {heads, n.integer("q_num_heads") / heads, -1});
  Value *keys = matrices(1, {heads, -1, 1}), *values = matrices(2, {heads, 1, -1});
  Value* zeros = fill(b, int_vector(b, {axis_sizes(b, keys, 1, 4), axis_size(b, values, 4)}), keys->dtype(), 0);
  LoopPorts ports{.carried = {n.optional(3) ? widened(b, n.in(3)) : zeros}, .sliced = {{queries}, {keys}, {values}}};
  if (decays) ports.sliced.push_back({b.op("Exp", {matrices(4, {heads, -1, 1})})});
  if (corrects) ports.sliced.push_back({matrices(5, {-1, 1, 1})});

  const Node& loop = build_loop(b, ports, [&](Builder& inner, const LoopArguments& step) {
    Value *state = step.carried[0], *key = step.sliced[1], *value = step.sliced[2];
    if (decays) state = mul(inner, state, step.sliced[3]);
    if (corrects)
      value =
          mul(inner, step.sliced.back(), sub(inner, value, inner.op("MatMul", {swap_axes(inner, key, 2, 3), state})));
    state = add(inner, state, mul(inner, key, value));
    return LoopResults{.carried = {state}, .stacked = {inner.op("MatMul", {step.sliced[0], state})}};
  });
  const double scale = n.real("scale", 0);
  Value* y = swap_axes(b, merge_axes(b, merge_axes(b, loop.output(1), 2), 2), 0, 1);
  y = scale != 0 ? mul(b, y, scale) : mul(b, y, b.op("Rsqrt", {cast(b, axis_size(b, keys, 3), y->dtype())}));
  return {cast(b, y, n.in(0)->dtype()), cast(b, loop.output(0), n.in(n.optional(3) ? 3 : 0)->dtype())};
}

constexpr OpEntry kEntries[] = {
    {"CausalConvWithState", causal_conv},
    {"GRU", recurrent<Cell::Kind::GRU>},
    {"LSTM", recurrent<Cell::Kind::LSTM>},
    {"LinearAttention", linear_attention},
    {"RNN", recurrent<Cell::Kind::RNN>},
    {"com.microsoft.DynamicQuantizeLSTM", recurrent<Cell::Kind::LSTM>,
     "Where x and h are rounded to 8 bits, each row has a scale of its own"},
};
const OpFamily kFamily("Recurrence", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
