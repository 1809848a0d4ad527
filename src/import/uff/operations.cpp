// UFF files come from TensorFlow graphs, so each operation means what the TensorFlow op behind it did.

#include <algorithm>

#include "import/arg_extreme.h"
#include "import/selu.h"
#include "import/uff/source_node.h"
#include "ops/compose.h"
#include "ops/math.h"

namespace treadle::core::uff {
namespace {

// The entry that the node's "func" field names.
template <class T>
const T& function_of(const SourceNode& node, const std::map<std::string, T>& table) {
  const auto found = table.find(node.text("func"));
  if (found == table.end()) fail("the function '{}' is not supported", node.text("func"));
  return found->second;
}

// An input with its axes in the standard order.
Value* standard_input(Builder& b, const SourceNode& node, size_t index) {
  const Ints places = node.layout(index);
  Ints order(places.size());
  for (int64_t axis = 0; axis < std::ssize(places); ++axis) order[places[axis]] = axis;
  return transpose(b, node.input(index), order);
}

Value* in_input_layout(Builder& b, const SourceNode& node, Value* y) { return transpose(b, y, node.layout(0)); }

Value* constant(Builder& b, const SourceNode& node) {
  const std::string& bytes = node.blob("values");
  return b.constant(Tensor::from_bytes(node.dtype(), Shape(node.ints("shape")), bytes.data(), bytes.size()));
}

Value* identity(Builder&, const SourceNode& node) { return node.input(0); }

// The field holds one amount per spatial axis, for both its ends.
Ints symmetric_pads(const SourceNode& node) {
  Ints pads = node.ints("padding");
  for (const int64_t amount : node.ints("padding")) pads.push_back(amount);
  return pads;
}

Attrs window_attrs_of(const SourceNode& node) {
  const std::string implicit = node.has("implicit_padding") ? node.text("implicit_padding") : "valid";
  require(implicit == "same" || implicit == "valid", "the padding '{}' is not supported", implicit);
  return {{"strides", node.ints("strides")},
          {"dilations", node.ints("dilation")},
          {"padding", implicit == "same" ? "same_upper" : "given"}};
}

Value* conv(Builder& b, const SourceNode& node) {
  Value* x = standard_input(b, node, 0);
  Value* w = standard_input(b, node, 1);
  const int64_t groups = node.has("number_groups") ? node.integer("number_groups") : 1;
  // A depthwise kernel keeps TensorFlow's shape, here [multiplier, C, ...].
  if (groups > 1 && x->type.dim(1) == groups && w->type.dim(1) == groups) {
    w = unsqueeze(b, merge_axes(b, swap_axes(b, w, 0, 1), 0), {1});
  }
  const Attrs attrs = window_attrs_of(node).set({"pads", symmetric_pads(node)}).set({"groups", groups});
  return in_input_layout(b, node, b.op("Conv", {x, w}, attrs));
}

Value* conv_transpose(Builder& b, const SourceNode& node) {
  require(!node.has("number_groups") || node.integer("number_groups") == 1, "groups are not supported");
  const Ints places = node.layout(0);
  Ints spatial_axes;
  for (int64_t axis = 0; axis < std::ssize(places); ++axis) {
    if (places[axis] >= 2) spatial_axes.push_back(axis);
  }
  Value* size = gather(b, node.input(2), b.ints(spatial_axes), 0);
  const Values inputs{standard_input(b, node, 0), swap_axes(b, standard_input(b, node, 1), 0, 1), nullptr, size};
  return in_input_layout(b, node,
                         b.op("ConvTranspose", inputs, window_attrs_of(node).set({"pads", symmetric_pads(node)})));
}

Value* pool(Builder& b, const SourceNode& node) {
  static const std::map<std::string, const char*> kOps{{"max", "MaxPool"}, {"avg", "AveragePool"}};
  Value* x = standard_input(b, node, 0);
  // Explicit padding was a Pad in the graph, so its zeros count, even for a maximum.
  if (const Ints amounts = node.ints("padding"); !amounts.empty()) {
    Value* side = int_vector(b, {b.ints({0, 0}), b.ints(amounts)});
    x = b.op("Pad", {x, int_vector(b, {side, side})});
  }
  return in_input_layout(b, node,
                         b.op(function_of(node, kOps), {x}, window_attrs_of(node).set({"size", node.ints("kernel")})));
}

Value* fully_connected(Builder& b, const SourceNode& node) {
  return b.op("MatMul", {standard_input(b, node, 0), transpose(b, standard_input(b, node, 1), {1, 0})});
}

// TensorFlow's is always over the last axis, whatever layout is recorded, and `window_size` is its radius.
Value* lrn(Builder& b, const SourceNode& node) {
  const int64_t radius = node.integer("window_size");
  require(radius >= 0 && radius <= kMaxDimension, "the radius {} is out of range", radius);
  const int64_t size = 2 * radius + 1;
  const Attrs attrs{{"size", size},
                    {"alpha", node.real("alpha") * static_cast<double>(size)},
                    {"beta", node.real("beta")},
                    {"bias", node.real("k")}};
  return move_axis(b, b.op("LRN", {move_axis(b, node.input(0), -1, 1)}, attrs), 1, -1);
}

Value* batch_normalization(Builder& b, const SourceNode& node) {
  const Ints places = node.layout(0);
  const int64_t axis = std::find(places.begin(), places.end(), 1) - places.begin();
  return batch_norm(b, node.input(0), axis,
                    {node.input(1), node.input(2), node.input(3), node.input(4), node.real("epsilon")});
}

Value* binary(Builder& b, const SourceNode& node) {
  static const std::map<std::string, const char*> kOps{{"add", "Add"}, {"sub", "Sub"}, {"mul", "Mul"}, {"div", "Div"},
                                                       {"min", "Min"}, {"max", "Max"}, {"pow", "Pow"}};
  return b.op(function_of(node, kOps), {node.input(0), node.input(1)});
}

// Both Unary and Activation.
Value* unary(Builder& b, const SourceNode& node) {
  static const std::map<std::string, Activation> kFunctions{
      {"relu", {Unary::Relu}},         {"relu6", {Unary::Clip, 0, 6}},  {"tanh", {Unary::Tanh}},
      {"sigmoid", {Unary::Sigmoid}},   {"elu", {Unary::Elu, 1, 1}},     {"selu", kSelu},
      {"softsign", {Unary::Softsign}}, {"softplus", {Unary::Softplus}}, {"neg", {Unary::Neg}},
      {"abs", {Unary::Abs}},           {"exp", {Unary::Exp}},           {"log", {Unary::Log}},
      {"sqrt", {Unary::Sqrt}},         {"rsqrt", {Unary::Rsqrt}},       {"ceil", {Unary::Ceil}},
      {"floor", {Unary::Floor}},       {"sin", {Unary::Sin}},           {"cos", {Unary::Cos}},
      {"tan", {Unary::Tan}},           {"sinh", {Unary::Sinh}},         {"cosh", {Unary::Cosh}},
      {"asin", {Unary::Asin}},         {"acos", {Unary::Acos}},         {"atan", {Unary::Atan}},
      {"asinh", {Unary::Asinh}},       {"acosh", {Unary::Acosh}},       {"atanh", {Unary::Atanh}},
  };
  Value* x = node.input(0);
  if (node.text("func") == "square") return mul(b, x, x);
  const auto [function, alpha, beta] = function_of(node, kFunctions);
  return b.op(op_name(function), {x}, {{"alpha", alpha}, {"beta", beta}});
}

Value* leaky_relu(Builder& b, const SourceNode& node) {
  return b.op("LeakyRelu", {node.input(0)}, {{"alpha", node.real("alpha")}});
}

// The converter writes axis 0 for TensorFlow's Softmax, which has none and works along the last.
Value* softmax(Builder& b, const SourceNode& node) {
  const int64_t axis = node.integer("axis");
  return b.op("Softmax", {node.input(0)}, {{"axis", axis == 0 ? -1 : axis}});
}

Value* reduction(Builder& b, const SourceNode& node) {
  static const std::map<std::string, const char*> kOps{
      {"sum", "ReduceSum"}, {"prod", "ReduceProd"}, {"min", "ReduceMin"}, {"max", "ReduceMax"}, {"mean", "ReduceMean"}};
  return reduce(b, function_of(node, kOps), node.input(0), node.ints("axes"), node.flag("keepdims"));
}

Value* arg_extreme(Builder& b, const SourceNode& node) {
  Value* x = without_nan(b, node.input(0), node.operation());
  return cast(b, b.op(node.operation(), {x}, {{"axis", node.integer("axis")}}), DType::i32);
}

Value* strided_slice(Builder& b, const SourceNode& node) {
  const Ints begins = node.constant_input(1), ends = node.constant_input(2), steps = node.constant_input(3);
  require(begins.size() == ends.size() && ends.size() == steps.size() && steps.size() <= kMaxRank,
          "the beginnings {}, ends {} and strides {} do not match", begins, ends, steps);
  Value* x = node.input(0);
  for (int64_t axis = std::ssize(begins) - 1; axis >= 0; --axis) {
    const auto is_masked = [&](const char* mask) { return node.has(mask) && (node.integer(mask) >> axis & 1) != 0; };
    const bool is_forward = steps[axis] > 0;
    const int64_t begin = is_masked("begin_mask") ? (is_forward ? 0 : -1) : begins[axis];
    const int64_t end = is_masked("end_mask") ? (is_forward ? kOpenEnd : -kOpenEnd) : ends[axis];
    x = is_masked("shrink_axis_mask") ? element(b, x, axis, begins[axis]) : slice(b, x, axis, begin, end, steps[axis]);
  }
  return x;
}

Value* squeeze_axes(Builder& b, const SourceNode& node) {
  const Ints axes = node.ints("axes");
  return b.op("Squeeze", {node.input(0), axes.empty() ? nullptr : b.ints(axes)});
}

Value* pad(Builder& b, const SourceNode& node) {
  return b.op("Pad", {node.input(0), reshape(b, transpose(b, node.input(1), {1, 0}), Ints{-1})});
}

Value* gather_slices(Builder& b, const SourceNode& node) {
  const int64_t axis = node.has("axis") ? node.integer("axis") : 0;
  return b.op(op::Gather, {node.input(0), node.input(1)}, {{"axis", axis}, {"from_end", false}});
}

Value* join(Builder& b, const SourceNode& node) {
  require(!node.inputs().empty(), "it has no input");
  return (node.operation() == "Stack" ? stack : concat)(b, node.inputs(), node.integer("axis"));
}

Value* shape(Builder& b, const SourceNode& node) { return cast(b, shape_of(b, node.input(0)), DType::i32); }
Value* reshape_to(Builder& b, const SourceNode& node) { return reshape(b, node.input(0), node.input(1)); }
Value* permute(Builder& b, const SourceNode& node) { return transpose(b, node.input(0), node.ints("permutation")); }
Value* expand_dims(Builder& b, const SourceNode& node) { return unsqueeze(b, node.input(0), {node.integer("axis")}); }
Value* flatten_rows(Builder& b, const SourceNode& node) { return flatten(b, node.input(0), 1); }

}  // namespace

Converter find_converter(const std::string& operation) {
  static const std::map<std::string, Converter> kConverters{
      {"Const", constant},
      {"Identity", identity},
      {"MarkOutput", identity},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"Pool", pool},
      {"FullyConnected", fully_connected},
      {"LRN", lrn},
      {"BatchNorm", batch_normalization},
      {"Binary", binary},
      {"Unary", unary},
      {"Activation", unary},
      {"LeakyRelu", leaky_relu},
      {"Softmax", softmax},
      {"Reduce", reduction},
      {"ArgMax", arg_extreme},
      {"ArgMin", arg_extreme},
      {"Reshape", reshape_to},
      {"Transpose", permute},
      {"Concat", join},
      {"Stack", join},
      {"Shape", shape},
      {"StridedSlice", strided_slice},
      {"ExpandDims", expand_dims},
      {"Squeeze", squeeze_axes},
      {"Flatten", flatten_rows},
      {"Pad", pad},
      {"Gather", gather_slices},
      {"GatherV2", gather_slices},
  };
  const auto found = kConverters.find(operation);
  return found == kConverters.end() ? nullptr : found->second;
}

}  // namespace treadle::core::uff
