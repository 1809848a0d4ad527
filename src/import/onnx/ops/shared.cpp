#include "import/onnx/ops/shared.h"

#include <strings.h>

#include <algorithm>

namespace treadle::core::onnx {

Values same_op(Builder& b, SourceNode& n) { return {b.op(n.op_type(), n.inputs())}; }

Value* widened(Builder& b, Value* x) {
  return cast(b, x, is_float(x->dtype()) && x->dtype() != DType::f64 ? DType::f32 : DType::f64);
}

Value* as_scalar(Builder& b, Value* x) {
  return !x || (x->type.has_rank() && x->rank() == 0) ? x : reshape(b, x, Ints{});
}

bool is_empty(const Value* x) { return !x || (x->type.has_rank() && std::ranges::count(x->dims(), Dim(0)) > 0); }

Value* less(Builder& b, Value* x, Value* y) { return b.op("Less", {x, y}); }
Value* equals(Builder& b, Value* x, Value* y) { return b.op("Equal", {x, y}); }

// The values are gathered rather than scattered, so that symbolic sizes pass through.
Value* spread(Builder& b, Value* values, Value* axes, Value* defaults) {
  if (!axes) return values;
  Value* length = axis_size(b, defaults, 0);
  Value* sources = b.op("ScatterElements", {iota(b, length), axes, add(b, iota(b, axis_size(b, axes, 0)), length)});
  return gather(b, concat(b, {defaults, values}, 0), sources, 0);
}

Value* pad_axes(Builder& b, Value* x, Value* before, Value* after, Value* axes, Value* value, const Attrs& attrs) {
  Value* zeros = fill(b, int_vector(b, {rank_of(b, x)}), DType::i64, 0);
  Value* pads =
      int_vector(b, {spread(b, int_vector(b, {before}), axes, zeros), spread(b, int_vector(b, {after}), axes, zeros)});
  return b.op("Pad", {x, pads, value}, attrs);
}

Attrs window_attrs(const SourceNode& n) {
  constexpr std::string_view kPaddings[] = {"given", "same_upper", "same_lower", "given"};
  const int automatic = n.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  return {{"strides", n.ints("strides")},
          {"dilations", n.ints("dilations")},
          {"pads", automatic != 0 ? Ints{} : n.ints("pads")},
          {"padding", kPaddings[automatic]}};
}

Attrs pool_attrs(const SourceNode& n) {
  return window_attrs(n).set({"size", n.ints("kernel_shape")}).set({"ceil_mode", n.flag("ceil_mode")});
}

Value* convolve(Builder& b, const SourceNode& n, Value* x, Value* weights, Value* bias) {
  return b.op("Conv", {x, weights, bias}, window_attrs(n).set({"groups", n.integer("group", 1)}));
}

Value* gemm(Builder& b, const SourceNode& n, Value* x, Value* y, Value* addend) {
  for (const Value* operand : {x, y})
    require(!operand->type.has_rank() || operand->rank() == 2, "the operands must be matrices, but one is {}",
            operand->type);
  if (n.flag("transA")) x = transpose(b, x, {1, 0});
  if (n.flag("transB")) y = transpose(b, y, {1, 0});
  Value* result = mul(b, b.op("MatMul", {x, y}), n.real("alpha", 1));
  const double beta = n.real("beta", 1);
  return addend && beta != 0 ? add(b, result, mul(b, addend, beta)) : result;
}

Value* global_pool(Builder& b, std::string_view reduction, Value* x) {
  return b.op(reduction, {x, b.op("Range", {b.integer(2), rank_of(b, x), b.integer(1)})}, {{"keep_dims", true}});
}

Value* average_pool(Builder& b, const SourceNode& n, Value* x) {
  return b.op("AveragePool", {x}, pool_attrs(n).set({"count_pads", n.flag("count_include_pad")}));
}

Value* along_softmax_axis(Builder& b, const SourceNode& n, Value* x, int64_t opset,
                          Value* (*function)(Builder&, Value*, int64_t axis)) {
  const int64_t axis = n.integer("axis", opset >= 13 ? -1 : 1);
  if (opset >= 13 || axis == -1 || (x->type.has_rank() && axis == x->rank() - 1)) return function(b, x, axis);
  return reshape(b, function(b, flatten(b, x, axis), -1), shape_of(b, x));
}

Value* softmax(Builder& b, Value* x, int64_t axis) { return b.op("Softmax", {x}, {{"axis", axis}}); }

Value* layer_norm(Builder& b, Value* x, Value* scale, Value* bias, const Attrs& attrs) {
  const auto like_x = [&](Value* value) { return value ? cast(b, value, x->dtype()) : nullptr; };
  return b.op("LayerNorm", {x, like_x(scale), like_x(bias)}, attrs);
}

Activation named_activation(const std::string& name, Floats& alphas, Floats& betas) {
  struct Known {
    const char* name;
    Unary function;
    int parameters;
  };
  constexpr Known kKnown[] = {{"Relu", Unary::Relu, 0},
                              {"Tanh", Unary::Tanh, 0},
                              {"Sigmoid", Unary::Sigmoid, 0},
                              {"Softsign", Unary::Softsign, 0},
                              {"Softplus", Unary::Softplus, 0},
                              {"LeakyRelu", Unary::LeakyRelu, 1},
                              {"ThresholdedRelu", Unary::ThresholdedRelu, 1},
                              {"Elu", Unary::Elu, 1},
                              {"Affine", Unary::Linear, 2},
                              {"ScaledTanh", Unary::ScaledTanh, 2},
                              {"HardSigmoid", Unary::HardSigmoid, 2},
                              {"Clip", Unary::Clip, 2}};
  const auto take = [](Floats& values, double& parameter) {
    if (values.empty()) return;
    parameter = values.front();
    values.erase(values.begin());
  };
  for (const Known& known : kKnown) {
    if (strcasecmp(known.name, name.c_str()) != 0) continue;
    Activation activation = default_activation(known.function);
    if (known.parameters > 0) take(alphas, activation.alpha);
    if (known.parameters > 1) take(betas, activation.beta);
    return activation;
  }
  fail("the activation '{}' is not supported", name);
}

}  // namespace treadle::core::onnx
