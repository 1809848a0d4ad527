// Cells, as ONNX's own ops where those can hold them, and otherwise as loops.
#include "ops/recurrent.h"

#include <algorithm>

#include "export/writer.h"
#include "ops/compose.h"
#include "ops/recurrent_spelling.h"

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

Texts export_recurrent(Writer& w, Builder& b, Node& n) {
  const Cell cell = Cell::of(n);
  return fits_the_op(n, cell) ? as_op(w, b, n, cell) : w(cell_as_loops(b, n));
}

const ExporterRegistration kExporters{{"LSTM GRU RNN", export_recurrent}};

}  // namespace
}  // namespace treadle::core::onnx
