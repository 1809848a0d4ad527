#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include "binding.h"

namespace treadle::python {
namespace {

using Optional = std::optional<Value>;
using Shapes = std::map<std::string, Sizes>;

Value given(const Optional& value) { return value.value_or(Value()); }
Optional present(const Value& value) { return value ? Optional(value) : std::nullopt; }

Values all_given(const std::vector<Optional>& values) {
  Values all;
  for (const Optional& value : values) all.push_back(given(value));
  return all;
}

template <Value (*kOperator)(const Value&, const Value&)>
void bind_operator(nb::class_<Value>& value, const char* name, const char* reflected = nullptr) {
  value.def(name, kOperator, nb::is_operator());
  if (reflected)
    value.def(reflected, [](const Value& a, const Value& b) { return kOperator(b, a); }, nb::is_operator());
}

void bind_value(nb::module_& module) {
  nb::class_<Value> value(module, "Value", "A tensor of a Network. Arrays and numbers convert to constants.");
  value.def(nb::init_implicit<int64_t>())
      .def(nb::init_implicit<double>())
      .def(nb::init_implicit<Tensor>())
      .def_prop_ro("type", &Value::type)
      .def_prop_ro("name", &Value::name)
      .def_prop_ro("constant", &Value::constant, "A copy of its data, if that is known before the model runs.")
      .def("__bool__",
           [](const Value&) -> bool {
             throw Error("a Value is known only when the model runs; use Network.conditional");
           })
      .def("__repr__", [](const Value& self) { return self.name() + ": " + to_string(self.type()); });
  // So that `array * value` comes here, and not to NumPy.
  value.attr("__array_ufunc__") = nb::none();
  bind_operator<operator+ >(value, "__add__", "__radd__");
  bind_operator<operator- >(value, "__sub__", "__rsub__");
  bind_operator<operator*>(value, "__mul__", "__rmul__");
  bind_operator<operator/ >(value, "__truediv__", "__rtruediv__");
  bind_operator < operator<>(value, "__lt__");
  bind_operator<(operator>)>(value, "__gt__");
}

void bind_parts(nb::module_& module) {
  nb::class_<Node>(module, "Node", "A node as Network.find saw it.")
      .def_ro("op", &Node::op)
      .def_ro("name", &Node::name)
      .def_prop_ro("inputs",
                   [](const Node& self) {
                     std::vector<Optional> inputs;
                     for (const Value& input : self.inputs) inputs.push_back(present(input));
                     return inputs;
                   })
      .def_ro("outputs", &Node::outputs)
      .def_ro("attributes", &Node::attributes)
      .def("__repr__", [](const Node& self) { return self.name + " (" + self.op + ")"; });

  nb::class_<Recurrent::Gate>(module, "Gate", "One gate's weights, [H, E] and [H, H], and its biases, [H].")
      .def(
          "__init__",
          [](Recurrent::Gate* self, const Value& input, const Value& recurrent, const Optional& input_bias,
             const Optional& recurrent_bias) {
            new (self) Recurrent::Gate{input, recurrent, given(input_bias), given(recurrent_bias)};
          },
          "input"_a, "recurrent"_a, "input_bias"_a = nb::none(), "recurrent_bias"_a = nb::none());

  nb::class_<Loop::Sequence>(module, "Steps", "A value that a loop steps through, or stacks, along an axis.")
      .def(nb::init<Value, int, bool>(), "value"_a, "axis"_a = 0, "reversed"_a = false)
      .def(nb::init_implicit<Value>());
  nb::class_<Loop::Trip>(module, "Trip", "What a loop's body is given.")
      .def_ro("index", &Loop::Trip::index)
      .def_ro("carried", &Loop::Trip::carried)
      .def_ro("steps", &Loop::Trip::steps);
  nb::class_<Loop::Next>(module, "Next",
                         "What a loop's body returns. The condition says whether to take another iteration.")
      .def(
          "__init__",
          [](Loop::Next* self, const Values& carried, const std::vector<Loop::Sequence>& stacked,
             const Optional& condition) { new (self) Loop::Next{carried, stacked, given(condition)}; },
          "carried"_a = nb::tuple(), "stacked"_a = nb::tuple(), "condition"_a = nb::none());

  nb::class_<Cut>(module, "Cut")
      .def(
          nb::init<std::vector<std::string>, std::vector<std::string>, Shapes, std::string>(),
          nb::sig(
              "def __init__(self, inputs: collections.abc.Sequence[str], outputs: collections.abc.Sequence[str], "
              "shapes: collections.abc.Mapping[str, collections.abc.Sequence[int | str]], signature: str, /) -> None"));
}

std::tuple<Value, Value, Optional> recurrent(Network& self, const Value& x, const std::string& cell,
                                             const std::vector<Recurrent::Gates>& weights, bool bidirectional,
                                             const Optional& lengths, const Optional& hidden,
                                             const Optional& cell_state) {
  using enum Recurrent::Cell;
  const std::map<std::string, Recurrent::Cell> cells{{"relu", relu}, {"tanh", tanh}, {"lstm", lstm}, {"gru", gru}};
  if (!cells.contains(cell)) throw Error("cell: expected relu, tanh, lstm or gru, found '" + cell + "'");
  const Recurrent::Outputs outputs =
      self.recurrent(x, {cells.at(cell), bidirectional, weights, given(lengths), given(hidden), given(cell_state)});
  return {outputs.sequence, outputs.hidden, present(outputs.cell)};
}

template <Value (Network::*kPool)(const Value&, const Shape&, const Window&)>
void bind_pool(nb::class_<Network>& network, const char* name) {
  network.def(
      name,
      [](Network& self, const Value& x, const Shape& size, const Shape& strides, const Shape& pads) {
        return (self.*kPool)(x, size, {strides, pads});
      },
      "x"_a, "size"_a, "strides"_a = nb::tuple(), "pads"_a = nb::tuple(), "Strides default to the size.");
}

void bind_layers(nb::class_<Network>& network) {
  const nb::object none = nb::none(), empty = nb::tuple();
  network
      .def(
          "op",
          [](Network& self, const std::string& op, const std::vector<Optional>& inputs, const nb::kwargs& attributes) {
            Attributes plain;
            for (const auto [name, value] : attributes)
              plain[nb::cast<std::string>(name)] = nb::isinstance<nb::bool_>(value)
                                                       ? Attribute(int64_t{nb::cast<bool>(value)})
                                                       : nb::cast<Attribute>(value);
            return self.op(op, all_given(inputs), plain);
          },
          "op"_a, "inputs"_a, "attributes"_a, "Any op of docs/reference/ops.md, or a custom one.")
      .def(
          "conv",
          [](Network& self, const Value& x, const Value& weights, const Optional& bias, const Shape& strides,
             const Shape& pads, const Shape& dilations,
             int groups) { return self.conv(x, weights, given(bias), {strides, pads, dilations}, groups); },
          "x"_a, "weights"_a, "bias"_a = none, "strides"_a = empty, "pads"_a = empty, "dilations"_a = empty,
          "groups"_a = 1, "Pads are all beginnings, then all ends.")
      .def(
          "dense",
          [](Network& self, const Value& x, const Value& weights, const Optional& bias) {
            return self.dense(x, weights, given(bias));
          },
          "x"_a, "weights"_a, "bias"_a = none, "Along the last axis, with weights [outputs, inputs].")
      .def("batch_norm", &Network::batch_norm, "x"_a, "scale"_a, "bias"_a, "mean"_a, "variance"_a, "epsilon"_a = 1e-5)
      .def(
          "layer_norm",
          [](Network& self, const Value& x, const Optional& scale, const Optional& bias, double epsilon) {
            return self.layer_norm(x, given(scale), given(bias), epsilon);
          },
          "x"_a, "scale"_a = none, "bias"_a = none, "epsilon"_a = 1e-5)
      .def("relu", &Network::relu, "x"_a)
      .def("sigmoid", &Network::sigmoid, "x"_a)
      .def("tanh", &Network::tanh, "x"_a)
      .def("softmax", &Network::softmax, "x"_a, "axis"_a = -1)
      .def("recurrent", recurrent, "x"_a, "cell"_a, "weights"_a, "bidirectional"_a = false, "lengths"_a = none,
           "initial_hidden"_a = none, "initial_cell"_a = none,
           "Over x [N, S, E], with the gates by name of each layer's directions. Gives the sequence, the hidden state "
           "and an LSTM's cell state.")
      .def("size", &Network::size, "x"_a, "axis"_a)
      .def("reshape", &Network::reshape, "x"_a, "sizes"_a)
      .def("transpose", &Network::transpose, "x"_a, "order"_a)
      .def("concat", &Network::concat, "parts"_a, "axis"_a)
      .def(
          "slice",
          [](Network& self, const Value& x, int axis, const Value& begin, const Optional& end) {
            return self.slice(x, axis, begin, given(end));
          },
          "x"_a, "axis"_a, "begin"_a, "end"_a = none)
      .def("gather", &Network::gather, "x"_a, "indices"_a, "axis"_a = 0)
      .def(
          "cast", [](Network& self, const Value& x, nb::handle dtype) { return self.cast(x, to_dtype(dtype)); }, "x"_a,
          "dtype"_a)
      .def(
          "loop",
          [](Network& self, const std::function<Loop::Next(Loop::Trip)>& body, const Values& carried,
             const std::vector<Loop::Sequence>& iterators, const Optional& count, const Optional& condition) {
            return self.loop({given(count), given(condition), carried, iterators}, body);
          },
          "body"_a, "carried"_a = empty, "iterators"_a = empty, "count"_a = none, "condition"_a = none,
          "Gives the last carried values, then the stacked ones.")
      .def("conditional", &Network::conditional, "condition"_a, "then_branch"_a, "else_branch"_a);
  bind_pool<&Network::max_pool>(network, "max_pool");
  bind_pool<&Network::average_pool>(network, "average_pool");
}

}  // namespace

void bind_network(nb::module_& module) {
  bind_value(module);
  bind_parts(module);
  nb::class_<Network> network(module, "Network", "A model being defined in code, or edited. One thread at a time.");
  network.def(nb::init<>())
      .def(
          "input",
          [](Network& self, const std::string& name, const Sizes& shape, nb::handle dtype) {
            return self.input(name, shape, to_dtype(dtype));
          },
          "name"_a, "shape"_a, "dtype"_a = "float32",
          nb::sig("def input(self, name: str, shape: collections.abc.Sequence[int | str], dtype: object = 'float32') "
                  "-> Value"),
          "A name in the shape is a dynamic dimension.")
      .def("output", &Network::output, "name"_a, "value"_a)
      .def_prop_ro("inputs", [](const Network& self) { return types_of(self.inputs()); })
      .def_prop_ro("outputs", [](const Network& self) { return types_of(self.outputs()); })
      .def("find", &Network::find, "op"_a = "", "name"_a = "",
           "In order, with the nodes inside loops and branches. A name may hold * and ?.")
      .def("tensor", &Network::tensor, "name"_a)
      .def("replace", &Network::replace, "old"_a, "new"_a,
           "Whatever read `old` reads `new`, except what `new` is computed from.")
      .def("remove", &Network::remove, "node"_a, "Whatever read the node's first output reads its first input.")
      .def("rename", &Network::rename, "port"_a, "name"_a)
      .def("transpose_port", &Network::transpose_port, "port"_a, "order"_a)
      .def(
          "cast_port",
          [](Network& self, const std::string& port, nb::handle dtype) { self.cast_port(port, to_dtype(dtype)); },
          "port"_a, "dtype"_a)
      .def("_set_metadata", [](Network& self, const std::string& key,
                               const nb::bytes& value) { self.metadata()[key].assign(value.c_str(), value.size()); })
      .def(
          "bind",
          [](Network& self, const std::string& input, nb::handle value) {
            self.bind(input, to_tensor(value, self.tensor(input).type().dtype, input));
          },
          "input"_a, "value"_a, "Makes an input a constant.")
      .def("save_onnx", [](const Network& self, const Path& path) { self.save_onnx(path); }, "path"_a, WithoutGil());
  bind_layers(network);
  module.def("read", [](const Path& path, const Cut& cut) { return Network::read(path, cut); }, WithoutGil());
}

}  // namespace treadle::python
