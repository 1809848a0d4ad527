// Statistics, products and the functions of tf.nn and tf.image; see operations.cpp.

#include <cmath>
#include <numbers>

#include "import/keras/module/layers/images.h"
#include "import/keras/module/layers/operations.h"
#include "import/tensorflow/single_op.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

using tensorflow::convert_op;

// Over the given axes, or all of them.
Value* reduced(Builder& b, OpHandle op, Value* x, const Config& axes, bool keep_dims) {
  return b.op(op, {x, axes ? b.ints(axes.ints()) : nullptr}, {{"keep_dims", keep_dims}});
}

Value* variance_of(Builder& b, Value* x, const Config& axes, bool keep_dims) {
  Value* deviation = sub(b, x, reduced(b, op::ReduceMean, x, axes, true));
  return reduced(b, op::ReduceMean, mul(b, deviation, deviation), axes, keep_dims);
}

Flows spread(const Call& call) {
  Builder& b = call.b;
  const std::string name = operation_name(call.layer);
  const Config axes = setting(call, 1, {"axis", "axes"});
  const bool keep_dims = setting(call, 3, {"keepdims", "keep_dims"}).flag();
  Value* variance = variance_of(b, call.x(), axes, keep_dims);
  if (name == "moments") return {{reduced(b, op::ReduceMean, call.x(), axes, keep_dims)}, {variance}};
  return {{name.ends_with("std") ? b.op(op::Sqrt, {variance}) : variance}};
}

Flows log_sum_exp(const Call& call) {
  Builder& b = call.b;
  const Config axes = call.argument(1, "axis");
  const bool keep_dims = call.argument(2, "keepdims").flag();
  Value *x = call.x(), *top = reduced(b, op::ReduceMax, x, axes, true);
  top = where(b, b.op(op::IsInf, {top}), scalar_like(b, x, 0), top);
  Value* logs = b.op(op::Log, {reduced(b, op::ReduceSum, b.op(op::Exp, {sub(b, x, top)}), axes, keep_dims)});
  return {{add(b, logs, reshape(b, top, shape_of(b, logs)))}};
}

// Of vectors, and Frobenius's of matrices.
Flows norm(const Call& call) {
  Builder& b = call.b;
  const Config given = call.argument(1, "ord"), axes = call.argument(2, "axis");
  const bool keep_dims = call.argument(3, "keepdims").flag();
  const bool is_default = !given || (given.is_text() && (given.text() == "euclidean" || given.text() == "fro"));
  const bool is_of_matrices = axes.size() > 1 || (!axes && call.version().major >= 3 && call.input()->rank() > 1);
  const double order = is_default ? 2 : given.real();
  require(order > 0 && (is_default || !is_of_matrices), "this order of norm is not supported");
  Value* x = b.op(op::Abs, {call.x()});
  if (std::isinf(order)) return {{reduced(b, op::ReduceMax, x, axes, keep_dims)}};
  if (order == 2) return {{b.op(op::Sqrt, {reduced(b, op::ReduceSum, mul(b, x, x), axes, keep_dims)})}};
  Value* sum = reduced(b, op::ReduceSum, b.op(op::Pow, {x, scalar_like(b, x, order)}), axes, keep_dims);
  return {{b.op(op::Pow, {sum, scalar_like(b, x, 1 / order)})}};
}

Flows cumulative(const Call& call) {
  const Config axis = call.argument(1, "axis"), &keywords = call.arguments.keywords;
  Value* x = axis || call.version().major < 3 ? call.input() : reshape(call.b, call.input(), Ints{-1});
  if (call.version().major >= 3)
    x = cast(call.b, x, dtype_of(call["dtype"], x->dtype() == DType::boolean ? DType::i32 : x->dtype()));
  return {{call.b.op(operation_name(call.layer) == "cumsum" ? op::CumSum : op::CumProd,
                     {x, call.b.integer(axis.integer(0))},
                     {{"exclusive", keywords["exclusive"].flag()}, {"reverse", keywords["reverse"].flag()}})}};
}

Flows sum_of_inputs(const Call& call) {
  require(!call.inputs.empty() && call.inputs.size() == call.argument(0, "inputs").size(),
          "only tensors of the model can be added");
  Value* sum = call.inputs[0].value;
  for (size_t i = 1; i < call.inputs.size(); ++i) sum = add(call.b, sum, call.inputs[i].value);
  return {{sum}};
}

Flows einstein_sum(const Call& call) {
  return {{einsum(call.b, call["subscripts"].text(), operands(call, call.arguments.positional))}};
}

Flows tensordot(const Call& call) {
  const Values x = operands(call, {setting(call, 0, {"x1"}), setting(call, 1, {"x2", "b"})});
  const Config axes = call.argument(2, "axes");
  std::string first, second, result;
  for (int axis = 0; axis < x[0]->rank(); ++axis) first += static_cast<char>('a' + axis);
  for (int axis = 0; axis < x[1]->rank(); ++axis) second += static_cast<char>('A' + axis);
  Ints left = axes.is_list() ? axes.at(0).ints() : Ints(), right = axes.is_list() ? axes.at(1).ints() : Ints();
  for (int64_t i = 0; !axes.is_list() && i < std::min<int64_t>(axes.integer(), kMaxRank); ++i) {
    left.push_back(i - axes.integer());
    right.push_back(i);
  }
  require(left.size() == right.size(), "the axes {} and {} do not pair up", left, right);
  result = first + second;
  for (size_t i = 0; i < left.size(); ++i) {
    char& label = second[normalize_axis(right[i], x[1]->rank())];
    std::erase(result, label);
    label = first[normalize_axis(left[i], x[0]->rank())];
    std::erase(result, label);
  }
  return {{einsum(call.b, fmt::format("{},{}->{}", first, second, result), x)}};
}

Flows on_two_operands(const Call& call) {
  static const std::map<std::string, const char*> kOps{{"squareddifference", "SquaredDifference"},
                                                       {"dividenonan", "DivNoNan"},
                                                       {"multiplynonan", "MulNoNan"},
                                                       {"xlogy", "Xlogy"},
                                                       {"xdivy", "Xdivy"},
                                                       {"realdiv", "RealDiv"}};
  const Values inputs = operands(call, {setting(call, 0, {"x1", "x"}), setting(call, 1, {"x2", "y"})});
  return flows_of(convert_op(call.b, kOps.at(operation_name(call.layer)), inputs));
}

Flows arc_tangent(const Call& call) {
  return {{call.b.op("Atan2", operands(call, {call.argument(0, "x1"), setting(call, 1, {"x2", "x"})}))}};
}

Flows logarithm(const Call& call) {
  const double unit = operation_name(call.layer) == "log2" ? std::numbers::ln2 : std::numbers::ln10;
  return {{div(call.b, call.b.op(op::Log, {call.x()}), unit)}};
}

Flows round(const Call& call) {
  const double scale = std::pow(10.0, static_cast<double>(call["decimals"].integer(0)));
  if (!is_float(call.input()->dtype()) && scale >= 1) return {{call.input()}};
  return {{div(call.b, call.b.op(op::Round, {mul(call.b, call.input(), scale)}), scale)}};
}

Flows elu(const Call& call) {
  return {{call.b.op("Elu", {call.input()}, {{"alpha", call["alpha"].real(1)}, {"beta", 1.0}})}};
}

std::string format_of(const Call& call) { return call.arguments.keywords["data_format"].text("NHWC"); }

Flows bias_add(const Call& call) {
  const Values inputs = operands(call, {call.argument(0, "value"), call.argument(1, "bias")});
  return {
      {add(call.b, inputs[0], along_axis(call.b, inputs[1], inputs[0], format_of(call).starts_with("NC") ? 1 : -1))}};
}

Flows move_blocks(const Call& call) {
  const char* op = operation_name(call.layer) == "depthtospace" ? "DepthToSpace" : "SpaceToDepth";
  const std::string format = call.is_channels_first() ? "NCHW" : format_of(call);
  return flows_of(convert_op(call.b, op, {call.input()},
                             {{"block_size", call.argument(1, "block_size").integer()}, {"data_format", format}}));
}

// One number for each of the four axes, from one for both spatial axes, one for each, or all four.
Ints per_axis(const Call& call, const Config& given) {
  if (given.size() == 4) return given.ints();
  const Ints spatial = given.ints(2, 1);
  return format_of(call) == "NCHW" ? Ints{1, 1, spatial[0], spatial[1]} : Ints{1, spatial[0], spatial[1], 1};
}

Attrs window_attrs(const Call& call) {
  require(call.version().major < 3, "use the layer that does this instead of the function");
  const Config& keywords = call.arguments.keywords;
  return {{"strides", per_axis(call, keywords["strides"])},
          {"dilations", per_axis(call, keywords["dilations"])},
          {"padding", keywords["padding"].text()},
          {"data_format", format_of(call)}};
}

Flows pool(const Call& call) {
  const Attrs attrs = window_attrs(call).set({"ksize", per_axis(call, call.argument(1, "ksize"))});
  return flows_of(
      convert_op(call.b, operation_name(call.layer).starts_with("max") ? "MaxPool" : "AvgPool", {call.x(4)}, attrs));
}

Flows convolve(const Call& call) {
  const char* op = operation_name(call.layer) == "conv2d" ? "Conv2D" : "DepthwiseConv2dNative";
  const Values inputs = operands(call, {call.argument(0, "input"), setting(call, 1, {"filters", "filter"})});
  return flows_of(convert_op(call.b, op, inputs, window_attrs(call)));
}

Flows resize(const Call& call) {
  Builder& b = call.b;
  const Config size = call.argument(1, "size"), &keywords = call.arguments.keywords;
  if (call.version().major >= 3) return {{resize_as_configured(call, size.ints(2, 0))}};
  require(kind_label(call.layer) == "image.resize" && !keywords["preserve_aspect_ratio"].flag(),
          "only TensorFlow 2's resize is supported, and without preserve_aspect_ratio");
  const std::string method = keywords["method"].text("bilinear");
  Value* y =
      resize_images(b, move_axis(b, call.x(4), -1, 1), sizes_of(call, size, 0), method, keywords["antialias"].flag());
  return {{cast(b, move_axis(b, y, 1, -1), method == "nearest" ? call.input()->dtype() : DType::f32)}};
}

Flows extract_patches(const Call& call) {
  require(call.version().major < 3, "only TensorFlow's form is supported");
  const Config& keywords = call.arguments.keywords;
  return flows_of(convert_op(call.b, "ExtractImagePatches", {call.input()},
                             {{"ksizes", keywords["sizes"].ints()},
                              {"strides", keywords["strides"].ints()},
                              {"rates", keywords["rates"].ints()},
                              {"padding", keywords["padding"].text()}}));
}

Flows to_grayscale(const Call& call) {
  Builder& b = call.b;
  require(is_float(call.input()->dtype()), "it takes floats here, not {}", call.input()->type);
  const int64_t axis = call.is_channels_first() ? -3 : -1;
  Value* weights = b.constant(Tensor::from_doubles(call.input()->dtype(), {3}, Floats{0.2989, 0.587, 0.114}));
  return {{reduce(b, op::ReduceSum, mul(b, call.input(), along_axis(b, weights, call.input(), axis)), {axis}, true)}};
}

Flows standardize_images(const Call& call) {
  Builder& b = call.b;
  const Ints axes{-3, -2, -1};
  Value* deviation = sub(b, call.x(), reduce(b, op::ReduceMean, call.x(), axes, true));
  Value* variance = reduce(b, op::ReduceMean, mul(b, deviation, deviation), axes, true);
  Value* pixels = cast(b, b.op(op::ReduceProd, {axis_sizes(b, deviation, -3)}), deviation->dtype());
  return {{mul(b, deviation, b.op(op::Rsqrt, {b.op(op::Max, {variance, b.op(op::Reciprocal, {pixels})})}))}};
}

const LayerRegistration kLayers{
    {{"std", "var", "reducestd", "reducevariance", "moments"}, spread},
    {{"logsumexp", "reducelogsumexp"}, log_sum_exp},
    {{"norm"}, norm},
    {{"cumsum", "cumprod"}, cumulative},
    {{"addn"}, sum_of_inputs},
    {{"einsum"}, einstein_sum},
    {{"tensordot"}, tensordot},
    {{"squareddifference", "dividenonan", "multiplynonan", "xlogy", "xdivy", "realdiv"}, on_two_operands},
    {{"atan2", "arctan2"}, arc_tangent},
    {{"log2", "log10"}, logarithm},
    {{"round", "rint"}, round},
    {{"elu"}, elu},
    {{"biasadd"}, bias_add},
    {{"depthtospace", "spacetodepth"}, move_blocks},
    {{"maxpool", "maxpool2d", "avgpool", "avgpool2d"}, pool},
    {{"conv2d", "depthwiseconv2d"}, convolve},
    {{"resize"}, resize},
    {{"extractpatches"}, extract_patches},
    {{"rgbtograyscale"}, to_grayscale},
    {{"perimagestandardization"}, standardize_images},
};

}  // namespace
}  // namespace treadle::core::keras
