// A Network's layers, each a few of the core's ops.
#include "api/network_state.h"
#include "base/text.h"
#include "ops/checks.h"
#include "ops/compose.h"
#include "ops/recurrent.h"

namespace treadle {
namespace {

using api::Graphs;
using api::require;
using core::Builder;
using Inputs = core::Values;

// The first `required` operands cannot be left out.
Value layer(const Network& network, std::string_view name, const Values& operands, size_t required,
            const std::function<core::Value*(Builder&, const Inputs&)>& make) {
  for (size_t i = 0; i < required; ++i) require(static_cast<bool>(operands[i]), "{} lacks its operand {}", name, i);
  return Graphs::add(network, name, operands,
                     [&](Builder& b, const Inputs& inputs) { return Inputs{make(b, inputs)}; })[0];
}

Value binary(const char* op, const Value& a, const Value& b) { return Graphs::network_of({a, b}).op(op, {a, b})[0]; }

Attributes window_attributes(const Window& window, Attributes own) {
  own.insert({{"strides", window.strides}, {"pads", window.pads}, {"dilations", window.dilations}});
  return own;
}

Attributes pool_attributes(const Shape& size, Window window) {
  if (window.strides.empty()) window.strides = size;
  return window_attributes(window, {{"size", size}});
}

// In the core's order.
std::vector<std::string> gate_names(Recurrent::Cell cell) {
  if (cell == Recurrent::Cell::lstm) return {"input", "forget", "cell", "output"};
  if (cell == Recurrent::Cell::gru) return {"update", "reset", "hidden"};
  return {"input"};
}

core::Cell core_cell(const Recurrent& layers) {
  using enum Recurrent::Cell;
  using Kind = core::Cell::Kind;
  core::Cell cell{.kind = layers.cell == lstm  ? Kind::LSTM
                          : layers.cell == gru ? Kind::GRU
                                               : Kind::RNN,
                  .direction = layers.bidirectional ? core::Cell::Direction::both : core::Cell::Direction::forward,
                  .reset_after = layers.cell == gru};
  if (layers.cell == relu) cell.candidate = core::default_activation(core::Unary::Relu);
  return cell;
}

// Adds one direction's weights, gate after gate, to the lists of each of the op's inputs.
void add_direction(const Network& network, Builder& b, const Recurrent& layers, size_t index,
                   std::vector<Inputs>& lists) {
  const Recurrent::Gates& gates = layers.weights[index];
  const std::vector<std::string> names = gate_names(layers.cell);
  Inputs input, recurrent, bias;
  for (const std::string& name : names) {
    const auto found = gates.find(name);
    require(gates.size() == names.size() && found != gates.end() && found->second.input && found->second.recurrent,
            "weights[{}] must have input and recurrent weights for exactly these gates: {}", index,
            core::joined(names));
    const Recurrent::Gate& gate = found->second;
    input.push_back(Graphs::operand(network, b, gate.input));
    core::Value* square = recurrent.emplace_back(Graphs::operand(network, b, gate.recurrent));
    const auto bias_of = [&](const Value& given) {
      return given ? Graphs::operand(network, b, given) : fill(b, axis_sizes(b, square, 0, 1), square->dtype(), 0);
    };
    // The reset gate scales this one bias, so it cannot join the other.
    const bool is_apart = name == "hidden";
    if (is_apart) lists[core::kRecurrentResetBias].push_back(bias_of(gate.recurrent_bias));
    bias.push_back(is_apart ? bias_of(gate.input_bias)
                            : add(b, bias_of(gate.input_bias), bias_of(gate.recurrent_bias)));
  }
  lists[core::kRecurrentW].push_back(concat(b, input, 0));
  lists[core::kRecurrentR].push_back(concat(b, recurrent, 0));
  lists[core::kRecurrentBias].push_back(concat(b, bias, 0));
}

}  // namespace

Value operator+(const Value& a, const Value& b) { return binary("Add", a, b); }
Value operator-(const Value& a, const Value& b) { return binary("Sub", a, b); }
Value operator*(const Value& a, const Value& b) { return binary("Mul", a, b); }
Value operator/(const Value& a, const Value& b) { return binary("Div", a, b); }
Value operator<(const Value& a, const Value& b) { return binary("Less", a, b); }
Value operator>(const Value& a, const Value& b) { return binary("Less", b, a); }

Value Network::conv(const Value& x, const Value& weights, const Value& bias, const Window& window, int groups) {
  return op("Conv", {x, weights, bias}, window_attributes(window, {{"groups", groups}}))[0];
}

Value Network::max_pool(const Value& x, const Shape& size, const Window& window) {
  return op("MaxPool", {x}, pool_attributes(size, window))[0];
}

Value Network::average_pool(const Value& x, const Shape& size, const Window& window) {
  return op("AveragePool", {x}, pool_attributes(size, window))[0];
}

Value Network::dense(const Value& x, const Value& weights, const Value& bias) {
  return layer(*this, "dense", {x, weights, bias}, 2, [](Builder& b, const Inputs& in) {
    core::Value* y = b.op("MatMul", {in[0], core::transpose(b, in[1], {1, 0})});
    return in[2] ? add(b, y, in[2]) : y;
  });
}

Value Network::batch_norm(const Value& x, const Value& scale, const Value& bias, const Value& mean,
                          const Value& variance, double epsilon) {
  return layer(*this, "batch_norm", {x, mean, variance, scale, bias}, 3, [&](Builder& b, const Inputs& in) {
    return core::batch_norm(b, in[0], 1, {in[3], in[4], in[1], in[2], epsilon});
  });
}

Value Network::layer_norm(const Value& x, const Value& scale, const Value& bias, double epsilon) {
  return op("LayerNorm", {x, scale, bias}, {{"epsilon", epsilon}})[0];
}

Value Network::relu(const Value& x) { return op("Relu", {x})[0]; }
Value Network::sigmoid(const Value& x) { return op("Sigmoid", {x})[0]; }
Value Network::tanh(const Value& x) { return op("Tanh", {x})[0]; }
Value Network::softmax(const Value& x, int axis) { return op("Softmax", {x}, {{"axis", axis}})[0]; }

Recurrent::Outputs Network::recurrent(const Value& x, const Recurrent& layers) {
  const core::Cell cell = core_cell(layers);
  const int64_t directions = cell.directions(), count = std::ssize(layers.weights);
  require(x && count > 0 && count % directions == 0,
          "a recurrent layer needs an input, and weights for {} directions of each layer; found {} sets", directions,
          count);
  const Values operands{x, layers.lengths, layers.initial_hidden, layers.initial_cell};
  const Values outputs = Graphs::add(*this, "recurrent", operands, [&](Builder& b, const Inputs& in) {
    core::Value* steps = core::transpose(b, in[0], {1, 0, 2});
    core::Value* lengths =
        in[1] ? core::cast(b, checked_lengths(b, in[1], axis_size(b, steps, 0)), DType::i32) : nullptr;
    Inputs states[2];
    for (int64_t first = 0; first < count; first += directions) {
      std::vector<Inputs> lists(core::kRecurrentInputCount);
      for (int64_t d = 0; d < directions; ++d) add_direction(*this, b, layers, first + d, lists);
      Inputs inputs;
      for (const Inputs& list : lists) inputs.push_back(list.empty() ? nullptr : stack(b, list, 0));
      const auto own_state = [&](core::Value* all) {
        return all ? core::transpose(b, core::slice(b, all, 1, first, first + directions), {1, 0, 2}) : nullptr;
      };
      inputs[core::kRecurrentX] = steps;
      inputs[core::kRecurrentLengths] = lengths;
      inputs[core::kRecurrentH0] = own_state(in[2]);
      inputs[core::kRecurrentC0] = own_state(in[3]);
      const core::Node& node = b.node(cell.op_name(), inputs, cell.attrs());
      steps = merge_axes(b, node.output(), 2);
      for (int i = 1; i < node.output_count(); ++i) states[i - 1].push_back(node.output(i));
    }
    const auto batch_first = [&](const Inputs& parts) {
      return parts.empty() ? nullptr : core::transpose(b, core::concat(b, parts, 0), {1, 0, 2});
    };
    return Inputs{batch_first({steps}), batch_first(states[0]), batch_first(states[1])};
  });
  return {outputs[0], outputs[1], outputs[2]};
}

Value Network::size(const Value& x, int axis) {
  return layer(*this, "size", {x}, 1, [&](Builder& b, const Inputs& in) { return axis_size(b, in[0], axis); });
}

Value Network::reshape(const Value& x, const Values& sizes) {
  Values operands{x};
  operands.insert(operands.end(), sizes.begin(), sizes.end());
  return layer(*this, "reshape", operands, operands.size(), [](Builder& b, const Inputs& in) {
    return core::reshape(b, in[0], in.size() == 1 ? b.ints({}) : int_vector(b, {in.begin() + 1, in.end()}));
  });
}

Value Network::transpose(const Value& x, const Shape& order) { return op("Transpose", {x}, {{"perm", order}})[0]; }
Value Network::concat(const Values& parts, int axis) { return op("Concat", parts, {{"axis", axis}})[0]; }

Value Network::slice(const Value& x, int axis, const Value& begin, const Value& end) {
  return layer(*this, "slice", {x, begin, end}, 1, [&](Builder& b, const Inputs& in) {
    return slice_between(b, in[0], axis, in[1] ? in[1] : b.integer(0), in[2] ? in[2] : b.integer(core::kOpenEnd));
  });
}

Value Network::gather(const Value& x, const Value& indices, int axis) {
  return op("Gather", {x, indices}, {{"axis", axis}})[0];
}

Value Network::cast(const Value& x, DType dtype) {
  return layer(*this, "cast", {x}, 1, [&](Builder& b, const Inputs& in) { return core::cast(b, in[0], dtype); });
}

}  // namespace treadle
