#include "import/keras/module/layers/activation.h"
#include "import/keras/module/layers/scan.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

using Kind = Cell::Kind;

Cell cell_of_kind(const Layer& layer) {
  if (layer.kind.find("LSTM") != std::string::npos) return {.kind = Kind::LSTM};
  return {.kind = layer.kind.find("GRU") != std::string::npos ? Kind::GRU : Kind::RNN};
}

bool is_cudnn(const Layer& layer) { return layer.kind.starts_with("CuDNN"); }
bool has_weights_per_gate(const Layer& layer) {
  return layer.version.major == 1 && layer.config["consume_less"].text("") != "gpu";
}

Cell cell_of(const Pass& pass) {
  const Call& call = pass.call;
  Cell cell = cell_of_kind(call.layer);
  cell.direction = pass.is_backward ? Cell::Direction::backward : Cell::Direction::forward;
  cell.skipped = pass.skipped;
  cell.reset_after = cell.kind == Kind::GRU && (is_cudnn(call.layer) || call["reset_after"].flag());
  if (is_cudnn(call.layer)) return cell;
  cell.candidate = cell_activation(call, call["activation"]);
  if (cell.kind == Kind::LSTM) cell.output = cell.candidate;
  if (cell.kind != Kind::RNN)
    cell.gate = cell_activation(call, call.layer.config.either("recurrent_activation", "inner_activation"));
  return cell;
}

// The kernel (0), the recurrent kernel (1) or the bias (2), with the gates along the last axis in the op's order.
Value* joined_weight(const Call& call, const Cell& cell, size_t index) {
  if (!has_weights_per_gate(call.layer)) return call.optional_weight(index);
  Values gates;
  for (size_t gate = 0; gate < static_cast<size_t>(cell.gates()); ++gate)
    gates.push_back(call.weight(3 * gate + index));
  if (cell.kind == Kind::LSTM) std::swap(gates[1], gates[2]);  // Keras 1 has the candidate before the forget gate
  return concat(call.b, gates, -1);
}

// As [G*H, inputs].
Value* matrix_of(const Call& call, const Cell& cell, size_t index) {
  Builder& b = call.b;
  Value* kernel = joined_weight(call, cell, index);
  require(kernel != nullptr && kernel->rank() == 2, "weight {} should be a matrix", index);
  if (!is_cudnn(call.layer)) return transpose(b, kernel, {1, 0});
  // Each gate's block was handed to cuDNN as flat memory, which it read as [H, inputs].
  Value* blocks = swap_axes(b, split_axis(b, kernel, 1, {b.ints({cell.gates(), -1})}), 0, 1);
  return reshape(b, blocks, Ints{-1, kernel->type.dim(0).value()});
}

// One direction's inputs of the op, without their leading axis.
Values direction_inputs(const Pass& pass, const Cell& cell) {
  const Call& call = pass.call;
  Builder& b = call.b;
  check_weights(call.layer);
  Values inputs(kRecurrentInputCount);
  inputs[kRecurrentW] = matrix_of(call, cell, 0);
  inputs[kRecurrentR] = matrix_of(call, cell, 1);
  Value*& bias = inputs[kRecurrentBias] = joined_weight(call, cell, 2);
  if (bias != nullptr && (cell.reset_after || is_cudnn(call.layer))) {
    // There is one bias for the input and one for the state. They add, but for a GRU's candidate.
    Value* both = reshape(b, bias, Ints{2, -1});
    Value* recurrent = element(b, both, 0, 1);
    if (cell.reset_after) {
      const Values gates = split_evenly(b, recurrent, 0, 3);
      inputs[kRecurrentResetBias] = gates[2];
      recurrent = concat(b, {gates[0], gates[1], fill_like(b, gates[2], 0)}, 0);
    }
    bias = add(b, element(b, both, 0, 0), recurrent);
  }
  const size_t states = cell.kind == Kind::LSTM ? 2 : 1;
  require(pass.initial.empty() || pass.initial.size() == states, "it has {} states, but is given {}", states,
          pass.initial.size());
  for (size_t i = 0; i < pass.initial.size(); ++i) inputs[kRecurrentH0 + i] = cast(b, pass.initial[i], call.dtype());
  return inputs;
}

Node& add_recurrence(Builder& b, const Cell& cell, const std::vector<Values>& directions, Value* x, Value* mask) {
  Values inputs(kRecurrentInputCount);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (directions[0][i] == nullptr) continue;
    Values parts;
    for (const Values& direction : directions) parts.push_back(direction[i]);
    inputs[i] = stack(b, parts, 0);
  }
  inputs[kRecurrentX] = x;
  inputs[kRecurrentMask] = mask;
  Cell plain = cell;
  if (mask == nullptr) plain.skipped = Cell::Skipped::zero;  // no step is skipped
  return b.node(cell.op_name(), inputs, plain.attrs());
}

Scanned direction_outputs(Builder& b, const Node& node, int direction) {
  const bool is_alone = Cell::of(node).directions() == 1;
  const auto pick = [&](Value* x, int64_t axis) {
    return is_alone ? squeeze(b, x, {axis}) : element(b, x, axis, direction);
  };
  Scanned scanned{pick(node.output(0), 2)};
  for (int i = 1; i < node.output_count(); ++i) scanned.states.push_back(pick(node.output(i), 0));
  return scanned;
}

bool have_same_shapes(const Values& first, const Values& second) {
  for (size_t i = 0; i < first.size(); ++i) {
    if ((first[i] == nullptr) != (second[i] == nullptr)) return false;
  }
  return first[kRecurrentR]->dims() == second[kRecurrentR]->dims();
}

}  // namespace

Scanned scan_cell(const Pass& pass, Value* x, Value* mask) {
  const Cell cell = cell_of(pass);
  return direction_outputs(pass.call.b, add_recurrence(pass.call.b, cell, {direction_inputs(pass, cell)}, x, mask), 0);
}

std::optional<ScannedBothWays> scan_cells_together(const Pass& forward, const Pass& backward, Value* x, Value* mask) {
  Builder& b = forward.call.b;
  Cell cell = cell_of(forward), other = cell_of(backward);
  cell.direction = other.direction = Cell::Direction::both;
  if (forward.is_backward || !backward.is_backward || cell != other) return std::nullopt;
  const std::vector<Values> directions{direction_inputs(forward, cell), direction_inputs(backward, cell)};
  if (!have_same_shapes(directions[0], directions[1])) return std::nullopt;
  const Node& node = add_recurrence(b, cell, directions, x, mask);
  return {{direction_outputs(b, node, 0), direction_outputs(b, node, 1), merge_axes(b, node.output(0), 2)}};
}

WeightCount cell_weight_count(const Layer& layer) {
  return has_weights_per_gate(layer) ? WeightCount{3 * cell_of_kind(layer).gates()} : with_bias<2>(layer);
}

}  // namespace treadle::core::keras
