// Cells, as ONNX's own ops where those can hold them, and otherwise as loops.
#include "ops/recurrent.h"

#include <algorithm>

#include "export/writer.h"
#include "ops/compose.h"
#include "ops/control_flow.h"

namespace treadle::core::onnx {
namespace {

using Kind = Cell::Kind;

std::vector<Activation> activations_of(const Cell& cell) {
  if (cell.kind == Kind::RNN) return {cell.candidate};
  if (cell.kind == Kind::GRU) return {cell.gate, cell.candidate};
  return {cell.gate, cell.candidate, cell.output};
}

// How many of alpha and beta ONNX takes with it; nothing if it has no such activation.
std::optional<int> parameter_count(const Activation& f) {
  using enum Unary;
  switch (f.function) {
    case Relu:
    case Tanh:
    case Sigmoid:
    case Softsign:
    case Softplus: return 0;
    case LeakyRelu:
    case ThresholdedRelu: return 1;
    case Linear:
    case ScaledTanh:
    case HardSigmoid: return 2;
    default: return std::nullopt;
  }
}

bool fits_the_op(const Node& n, const Cell& cell) {
  const bool zeroes = cell.skipped == Cell::Skipped::zero || !n.input(kRecurrentLengths) || !n.output()->is_used();
  return zeroes && !n.input(kRecurrentMask) && !n.input(kRecurrentProjection) && cell.cell_clip == 0 &&
         std::ranges::all_of(activations_of(cell), [](const Activation& f) { return parameter_count(f).has_value(); });
}

// Picks the gates that lie along axis 1 in another order.
Value* reordered(Builder& b, Value* gates, const Ints& order) {
  if (!gates) return nullptr;
  const Values parts = split_evenly(b, gates, 1, std::ssize(order));
  Values picked;
  for (const int64_t gate : order) picked.push_back(parts[gate]);
  return concat(b, picked, 1);
}

// ONNX has a bias for the input and then one for the state.
Value* both_biases(Builder& b, const Node& n, Value* bias) {
  Value* reset_bias = n.input(kRecurrentResetBias);
  if (!bias && !reset_bias) return nullptr;
  Value* zeros = fill(b, axis_sizes(b, n.input(kRecurrentR), 0, 2), n.output()->dtype(), 0);
  Value* second = zeros;
  if (reset_bias) second = concat(b, {fill_like(b, reset_bias, 0), fill_like(b, reset_bias, 0), reset_bias}, 1);
  return concat(b, {bias ? bias : zeros, second}, 1);
}

Attrs op_attributes(const Node& n, const Cell& cell, Texts& functions) {
  constexpr const char* kDirections[] = {"forward", "reverse", "bidirectional"};
  Floats alphas, betas;
  for (int d = 0; d < cell.directions(); ++d) {
    for (const Activation& f : activations_of(cell)) {
      functions.emplace_back(f.function == Unary::Linear ? "Affine" : op_name(f.function));
      if (parameter_count(f) > 0) alphas.push_back(f.alpha);
      if (parameter_count(f) > 1) betas.push_back(f.beta);
    }
  }
  Attrs attrs{{"direction", kDirections[static_cast<int>(cell.direction)]},
              {"hidden_size", n.input(kRecurrentR)->dims()[2].value()},
              {"activation_alpha", alphas},
              {"activation_beta", betas}};
  if (cell.gate_clip > 0) attrs.set({"clip", cell.gate_clip});
  if (cell.coupled) attrs.set({"input_forget", 1});
  if (cell.reset_after) attrs.set({"linear_before_reset", 1});
  return attrs;
}

Texts as_op(Writer& w, Builder& b, const Node& n, const Cell& cell) {
  // ONNX's order is i o f g.
  const auto gates = [&](RecurrentInput input) {
    return cell.kind == Kind::LSTM ? reordered(b, n.input(input), {0, 3, 1, 2}) : n.input(input);
  };
  Value *x = n.input(kRecurrentX), *lengths = n.input(kRecurrentLengths);
  if (lengths) lengths = clamp(b, lengths, scalar_like(b, lengths, 0), cast(b, axis_size(b, x, 0), DType::i32));
  const Texts inputs =
      w({x, gates(kRecurrentW), gates(kRecurrentR), both_biases(b, n, gates(kRecurrentBias)), lengths,
         n.input(kRecurrentH0), n.input(kRecurrentC0), reordered(b, n.input(kRecurrentPeephole), {0, 2, 1})});
  Texts functions;
  Texts outputs = w.emit(std::string(cell.op_name()), inputs, op_attributes(n, cell, functions), n.output_count());
  w.add_texts("activations", functions);
  outputs[0] = w.emit("Transpose", {outputs[0]}, {{"perm", Ints{0, 2, 1, 3}}})[0];
  // Runtimes disagree on the final state of a row that takes no step.
  for (int i = 1; lengths && i < n.output_count(); ++i) {
    Value* initial = n.input(i == 1 ? kRecurrentH0 : kRecurrentC0);
    if (!initial) continue;
    Value* is_empty = unsqueeze(b, b.op("Equal", {lengths, scalar_like(b, lengths, 0)}), {1});
    outputs[i] = w.emit("Where", {w(is_empty), w(initial), outputs[i]})[0];
  }
  return outputs;
}

// One direction as a loop, following the contract in ops/recurrent.h.
class CellLoop {
 public:
  CellLoop(Builder& outer, const Node& node, const Cell& cell, int d) : cell_(cell), is_backward_(cell.is_backward(d)) {
    for (int i = 0; i < kRecurrentInputCount; ++i) {
      const bool is_shared = i == kRecurrentX || i == kRecurrentLengths || i == kRecurrentMask;
      in_.push_back(!node.input(i) || is_shared ? node.input(i) : element(outer, node.input(i), 0, d));
    }
    for (const RecurrentInput i : {kRecurrentW, kRecurrentR, kRecurrentProjection})
      if (in_[i]) in_[i] = transpose(outer, in_[i], {1, 0});
  }

  // y [T, N, P], h and, of an LSTM, c.
  Values build(Builder& b) {
    Value *x = in_[kRecurrentX], *r = in_[kRecurrentR];
    const auto state = [&](Value* given, Value* units) {
      return given ? given : fill(b, int_vector(b, {axis_size(b, x, 1), units}), x->dtype(), 0);
    };
    Value* preactivations = b.op("MatMul", {x, in_[kRecurrentW]});
    if (in_[kRecurrentBias]) preactivations = add(b, preactivations, in_[kRecurrentBias]);
    LoopPorts ports{.carried = {state(nullptr, axis_size(b, r, 0)), state(in_[kRecurrentH0], axis_size(b, r, 0))},
                    .sliced = {{preactivations, is_backward_}},
                    .stacked = {{nullptr, is_backward_}}};
    if (cell_.kind == Kind::LSTM) ports.carried.push_back(state(in_[kRecurrentC0], div(b, axis_size(b, r, 1), 4)));
    if (Value* taken = taken_steps(b)) ports.sliced.push_back({unsqueeze(b, taken, {2}), is_backward_});
    Values outputs = build_loop(b, ports, [&](Builder& inner, const LoopArguments& arguments) {
                       return iteration(inner, arguments);
                     }).outputs();
    outputs[0] = outputs.back();
    outputs.pop_back();
    return outputs;
  }

 private:
  Value* taken_steps(Builder& b) const {
    Value *mask = in_[kRecurrentMask], *lengths = in_[kRecurrentLengths];
    if (!lengths) return mask;
    Value* within =
        b.op("Less", {unsqueeze(b, iota(b, axis_size(b, in_[kRecurrentX], 0)), {1}), cast(b, lengths, DType::i64)});
    return mask ? b.op("And", {within, mask}) : within;
  }

  // It carries y, h and c.
  LoopResults iteration(Builder& b, const LoopArguments& arguments) const {
    const Values& old = arguments.carried;
    Values next = step(b, arguments.sliced[0], old[1], old.back());
    next.insert(next.begin(), next[0]);
    if (arguments.sliced.size() == 1) return {nullptr, next, {next[0]}};
    Values kept = old;
    if (cell_.skipped != Cell::Skipped::repeat)
      kept[0] = cell_.skipped == Cell::Skipped::state ? old[1] : scalar_like(b, old[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(b, arguments.sliced[1], next[i], kept[i]);
    return {nullptr, next, {next[0]}};
  }

  static Value* bounded(Builder& b, Value* x, double bound) {
    return bound > 0 ? b.op("Clip", {x}, {{"alpha", -bound}, {"beta", bound}}) : x;
  }
  static Value* apply(Builder& b, const Activation& f, Value* x) {
    return b.op(op_name(f.function), {x}, {{"alpha", f.alpha}, {"beta", f.beta}});
  }
  Value* gate(Builder& b, Value* sum) const { return apply(b, cell_.gate, bounded(b, sum, cell_.gate_clip)); }
  Value* candidate(Builder& b, Value* sum) const { return apply(b, cell_.candidate, bounded(b, sum, cell_.gate_clip)); }

  Values step(Builder& b, Value* preactivations, Value* h, Value* c) const {
    if (cell_.kind == Kind::GRU) return {gru_step(b, preactivations, h)};
    preactivations = add(b, preactivations, b.op("MatMul", {h, in_[kRecurrentR]}));
    if (cell_.kind == Kind::RNN) return {candidate(b, preactivations)};
    const Values parts = split_evenly(b, preactivations, 1, 4);
    const Values peepholes = in_[kRecurrentPeephole] ? split_evenly(b, in_[kRecurrentPeephole], 0, 3) : Values(3);
    const auto peeping = [&](Value* sum, Value* weights) {
      return gate(b, weights ? add(b, sum, mul(b, weights, c)) : sum);
    };
    Value* input = peeping(parts[0], peepholes[0]);
    Value* forget = cell_.coupled ? sub(b, scalar_like(b, input, 1), input) : peeping(parts[1], peepholes[1]);
    c = bounded(b, add(b, mul(b, forget, c), mul(b, input, candidate(b, parts[2]))), cell_.cell_clip);
    h = mul(b, peeping(parts[3], peepholes[2]), apply(b, cell_.output, c));
    if (in_[kRecurrentProjection])
      h = bounded(b, b.op("MatMul", {h, in_[kRecurrentProjection]}), cell_.projection_clip);
    return {h, c};
  }

  Value* gru_step(Builder& b, Value* preactivations, Value* h) const {
    const Values parts = split_evenly(b, preactivations, 1, 3), r = split_evenly(b, in_[kRecurrentR], 1, 3);
    Value* update = gate(b, add(b, parts[0], b.op("MatMul", {h, r[0]})));
    Value* reset = gate(b, add(b, parts[1], b.op("MatMul", {h, r[1]})));
    Value* seen = b.op("MatMul", {cell_.reset_after ? h : mul(b, reset, h), r[2]});
    if (in_[kRecurrentResetBias]) seen = add(b, seen, in_[kRecurrentResetBias]);
    Value* fresh = candidate(b, add(b, parts[2], cell_.reset_after ? mul(b, reset, seen) : seen));
    return add(b, fresh, mul(b, update, sub(b, h, fresh)));
  }

  const Cell& cell_;
  bool is_backward_;
  Values in_;
};

Texts export_recurrent(Writer& w, Builder& b, Node& n) {
  const Cell cell = Cell::of(n);
  if (fits_the_op(n, cell)) return as_op(w, b, n, cell);
  std::vector<Values> parts(n.output_count());
  for (int d = 0; d < cell.directions(); ++d) {
    const Values outputs = CellLoop(b, n, cell, d).build(b);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(outputs[i]);
  }
  Values outputs;
  for (const Values& directions : parts) outputs.push_back(stack(b, directions, outputs.empty() ? 2 : 0));
  return w(outputs);
}

const ExporterRegistration kExporters{{"LSTM GRU RNN", export_recurrent}};

}  // namespace
}  // namespace treadle::core::onnx
