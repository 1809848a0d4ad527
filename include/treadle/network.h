#pragma once

#include "treadle/engine.h"

namespace treadle {

class Model;

namespace api {
struct Scope;
}

// A tensor of a Network. A Tensor or a number converts to a constant; a number takes the dtype of the operand beside
// it.
class Value {
 public:
  Value() = default;  // for an optional input that is left out
  // NOLINTBEGIN(google-explicit-constructor)
  Value(const Tensor& constant);
  template <class T>
    requires std::is_arithmetic_v<T>
  Value(T number) : number_(static_cast<double>(number)), is_integer_(std::is_integral_v<T>) {}
  // NOLINTEND(google-explicit-constructor)

  explicit operator bool() const { return value_ || constant_ || number_; }
  Type type() const;
  std::string name() const;
  // A copy of its data, if that is known before the model runs.
  std::optional<Tensor> constant() const;

 private:
  friend struct api::Access;
  std::shared_ptr<api::Scope> scope_;
  void* value_ = nullptr;
  std::optional<Tensor> constant_;
  std::optional<double> number_;
  bool is_integer_ = false;
};
using Values = std::vector<Value>;

// With NumPy's broadcasting.
Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
Value operator<(const Value& a, const Value& b);
Value operator>(const Value& a, const Value& b);

// A node as Network::find saw it.
struct Node {
  std::string op;
  std::string name;  // of the source node; one source node may have become several of these
  Values inputs, outputs;
  Attributes attributes;
};

// Of a convolution or a pool, with one value per spatial axis. Pads are all beginnings, then all ends.
struct Window {
  Shape strides, pads, dilations;
};

// A stack of recurrent layers over x [N, S, E], giving [N, S, directions * H] and states [N, layers * directions, H].
struct Recurrent {
  // The GRU resets after its recurrent product, as in PyTorch and cuDNN.
  enum class Cell : uint8_t { relu, tanh, lstm, gru };
  struct Gate {
    Value input, recurrent;            // [H, E] and [H, H]
    Value input_bias, recurrent_bias;  // [H]; optional
  };
  // By gate: "input", "forget", "cell" and "output" of an LSTM; "update", "reset" and "hidden" of a GRU; else "input".
  using Gates = std::map<std::string, Gate>;
  struct Outputs {
    Value sequence, hidden, cell;
  };

  Cell cell = Cell::lstm;
  bool bidirectional = false;
  // For each layer its forward direction and then, if there is one, its backward one.
  std::vector<Gates> weights;
  // These are optional. A row's outputs past its length are zeros.
  Value lengths, initial_hidden, initial_cell;
};

// It ends after `count` iterations or when the condition fails. With neither, it takes every step of the iterators.
struct Loop {
  struct Sequence {
    Value value;
    int axis = 0;
    bool reversed = false;
  };
  struct Trip {
    Value index;
    Values carried, steps;  // the latter of the iterators
  };
  struct Next {
    Values carried;
    std::vector<Sequence> stacked;  // each gains an axis with one element per iteration
    Value condition;                // whether to take another iteration; optional
  };

  Value count, condition;  // optional; the condition is that of the first iteration
  Values carried;
  std::vector<Sequence> iterators;
};

// A model being defined in code, or edited. Every method checks its operands at once, and throws with their types.
// Copies share the model. One thread at a time.
class Network {
 public:
  Network();
  explicit Network(Model model);
  // A model file as its source has it, before any optimisation.
  static Network read(const std::string& path, const Cut& cut = {});

  // Equal names of sizes are one size. There is no maximum.
  Value input(const std::string& name, const Sizes& shape, DType dtype = DType::f32);
  void output(const std::string& name, const Value& value);
  std::vector<Port> inputs() const;
  std::vector<Port> outputs() const;
  // To read or change; its engine keeps it. Keys that start with "treadle." are not exported to ONNX.
  std::map<std::string, std::string>& metadata();

  // Any op of docs/reference/ops.md, or a custom one.
  Values op(const std::string& op, const Values& inputs, const Attributes& attributes = {});

  // x is [N, C, spatial...] and the weights [M, C / groups, size...].
  Value conv(const Value& x, const Value& weights, const Value& bias = {}, const Window& window = {}, int groups = 1);
  Value max_pool(const Value& x, const Shape& size, const Window& window = {});  // strides default to the size
  Value average_pool(const Value& x, const Shape& size, const Window& window = {});
  // Along the last axis, with weights [outputs, inputs].
  Value dense(const Value& x, const Value& weights, const Value& bias = {});
  // Along axis 1.
  Value batch_norm(const Value& x, const Value& scale, const Value& bias, const Value& mean, const Value& variance,
                   double epsilon = 1e-5);
  Value layer_norm(const Value& x, const Value& scale = {}, const Value& bias = {}, double epsilon = 1e-5);
  Value relu(const Value& x);
  Value sigmoid(const Value& x);
  Value tanh(const Value& x);
  Value softmax(const Value& x, int axis = -1);
  Recurrent::Outputs recurrent(const Value& x, const Recurrent& layers);

  Value size(const Value& x, int axis);  // an int64 scalar
  // Each size is a number or a size(), and one may be -1.
  Value reshape(const Value& x, const Values& sizes);
  Value transpose(const Value& x, const Shape& order);
  Value concat(const Values& parts, int axis);
  Value slice(const Value& x, int axis, const Value& begin, const Value& end = {});  // as in Python
  Value gather(const Value& x, const Value& indices, int axis = 0);
  Value cast(const Value& x, DType dtype);

  // A callback may use any value from outside it, and may be called more than once. What it makes is usable only until
  // it returns. A loop gives the last carried values, then the stacked ones.
  Values loop(const Loop& loop, const std::function<Loop::Next(const Loop::Trip&)>& body);
  Values conditional(const Value& condition, const std::function<Values()>& then_branch,
                     const std::function<Values()>& else_branch);

  // In order, with those inside loops and branches. An empty op or name matches all, and a name may hold * and ?.
  // An op on the values of a loop's body is added to that body.
  std::vector<Node> find(const std::string& op = {}, const std::string& name = {}) const;
  Value tensor(const std::string& name) const;
  // The edits below leave the network as it was if they throw.
  // Whatever read `from` reads `to` instead, except what `to` is computed from.
  void replace(const Value& from, const Value& to);
  // Whatever read the node's first output reads its first input instead.
  void remove(const Node& node);
  // Of an input or an output.
  void rename(const std::string& port, const std::string& name);
  // The port gets the shape that transposing it by `order` would give.
  void transpose_port(const std::string& port, const Shape& order);
  // The port gets this type, and is converted from or to the one that it had.
  void cast_port(const std::string& port, DType dtype);
  // Makes an input a constant.
  void bind(const std::string& input, const Tensor& value);

  // The optimised graph as standard ONNX. Throws if the standard cannot express it.
  void save_onnx(const std::string& path) const;

 private:
  friend struct api::Access;
  struct State;
  explicit Network(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

Engine build(const Network& network, const Options& options = {});

}  // namespace treadle
