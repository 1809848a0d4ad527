// Work on constants that a convolution or a product next to it can absorb: batch norms, biases and zero padding.
#include <algorithm>
#include <cmath>

#include "ops/compose.h"
#include "ops/round_numbers.h"
#include "passes/rewrite.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// A Conv, a ConvTranspose or a MatMul with constant weights, and the constant added to each of its channels.
struct Layer {
  Node* node;
  const Tensor* bias;
  Value* output;  // with the bias added
  int channel_axis;

  int64_t channels() const { return output->dims()[channel_axis].value(); }
};

// The axis of `shaped` along which a constant that broadcasts to it varies: -1 for none, and nothing for several.
std::optional<int> varying_axis(const Tensor& constant, const Value* shaped) {
  int found = -1;
  for (int axis = 0; axis < constant.rank(); ++axis) {
    if (constant.shape[axis] == 1) continue;
    if (found >= 0) return std::nullopt;
    found = axis + shaped->rank() - constant.rank();
  }
  return found;
}

bool is_product_by_weights(const Node* node) {
  return node && node->is(op::MatMul) && node->input(1)->constant() && node->input(1)->rank() == 2;
}

std::optional<Layer> layer_of(Value* value) {
  Node* node = value->producer();
  const int last = value->rank() - 1;
  if (node->is(op::Conv) || node->is(op::ConvTranspose)) {
    const Value* bias = node->input(2);
    if (!node->input(1)->constant() || (bias && !bias->constant())) return std::nullopt;
    return Layer{node, bias ? bias->constant() : nullptr, value, 1};
  }
  if (is_product_by_weights(node)) return Layer{node, nullptr, value, last};
  const auto bias = node->is(op::Add) ? constant_operand(*node) : std::nullopt;
  if (!bias || !is_product_by_weights(private_producer(bias->other, op::MatMul)) || !same_shape(bias->other, value))
    return std::nullopt;
  const auto axis = varying_axis(*bias->value->constant(), value);
  if (axis != last && axis != -1) return std::nullopt;
  return Layer{bias->other->producer(), bias->value->constant(), value, last};
}

// The layer whose channels lie along `axis` of the value (anywhere, for -1), and whose output goes nowhere else.
std::optional<Layer> layer_behind(Value* value, int axis) {
  while (value->only_user() && value->producer() && only_rearranges(*value->producer())) {
    if (axis >= 0) {
      const auto before = axis_before(*value->producer(), axis);
      if (!before) return std::nullopt;
      axis = *before;
    }
    value = value->producer()->input(0);
  }
  const auto layer = value->only_user() && value->producer() ? layer_of(value) : std::nullopt;
  return layer && (axis < 0 || axis == layer->channel_axis) ? layer : std::nullopt;
}

Floats per_channel(const Tensor* tensor, int64_t channels) {
  if (tensor && tensor->count() == channels) return tensor->doubles();
  return Floats(channels, tensor ? tensor->get(0) : 0);
}

// Null if a number is not finite in that dtype.
Tensor finite_tensor(DType dtype, const Shape& shape, const Floats& numbers) {
  Tensor tensor = Tensor::from_doubles(dtype, shape, numbers);
  const Floats stored = size_of(dtype) < 8 ? tensor.doubles() : numbers;
  return std::ranges::all_of(stored, [](double number) { return std::isfinite(number); }) ? tensor : Tensor();
}

Tensor scaled_weights(const Node& layer, const Floats& scales) {
  const Tensor& weights = *layer.input(1)->constant();
  Floats numbers = weights.doubles();
  const int64_t rows = weights.shape[0], columns = weights.shape[1], taps = weights.shape.count(2, weights.rank());
  const int64_t rows_per_group = layer.is(op::ConvTranspose) ? rows / layer.attrs.integer("groups") : rows;
  const bool row_is_channel = layer.is(op::Conv);
  double* next = numbers.data();
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const double scale = scales[row_is_channel ? row : row / rows_per_group * columns + column];
      for (int64_t tap = 0; tap < taps; ++tap) *next++ *= scale;
    }
  }
  return finite_tensor(weights.dtype, weights.shape, numbers);
}

// Puts a layer with other constants in the place of the old one, and returns its output.
Value* rebuild(const Layer& layer, const Tensor& weights, const Tensor& bias) {
  Node& old = *layer.node;
  Builder b(old);
  Values inputs = old.inputs();
  if (weights) inputs[1] = b.constant(weights);
  if (bias && !old.is(op::MatMul)) {
    inputs.resize(std::max<size_t>(inputs.size(), 3));
    inputs[2] = b.constant(bias);
  }
  Value* output = b.copy(old, inputs).output();
  return bias && old.is(op::MatMul) ? add(b, output, b.constant(bias)) : output;
}

bool fold_into_weights(Site& at) {
  const Node& node = at.node;
  const bool scales = node.is(op::Mul) || node.is(op::Div);
  const auto operand = scales || node.is(op::Add) || node.is(op::Sub) ? constant_operand(node) : std::nullopt;
  if (!operand || (operand->index == 0 && !node.op().has(kCommutative)) || !is_float(node.output()->dtype()) ||
      !same_shape(operand->other, node.output()))
    return false;
  const auto axis = varying_axis(*operand->value->constant(), node.output());
  const auto layer = axis ? layer_behind(operand->other, *axis) : std::nullopt;
  // An Add that follows a MatMul directly is its bias already.
  if (!layer || layer->node->is_dynamic || (node.is(op::Add) && operand->other->producer(op::MatMul))) return false;

  Floats numbers = per_channel(operand->value->constant(), layer->channels());
  Floats biases = per_channel(layer->bias, layer->channels());
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (node.is(op::Div)) numbers[i] = 1 / numbers[i];
    if (node.is(op::Sub)) numbers[i] = -numbers[i];
    biases[i] = scales ? biases[i] * numbers[i] : biases[i] + numbers[i];
  }
  const Tensor bias = finite_tensor(node.output()->dtype(), {layer->channels()}, biases);
  const Tensor weights = scales ? scaled_weights(*layer->node, numbers) : Tensor();
  if (!bias || (scales && !weights)) return false;
  // Nine ones divided by 9 make 1, which nine ninths do not.
  if (scales && are_round(*layer->node->input(1)->constant()) && !are_round(weights)) return false;

  Value* output = rebuild(*layer, weights, scales && !layer->bias ? Tensor() : bias);
  Site(*layer->output->producer(), at.walk).replace(output);
  output->producer()->add_sources(node);  // a Transpose may stand between them
  // What had those names is no longer computed, and a calibration cache finds its ranges by name.
  output->name.clear();
  node.input(1 - operand->index)->name.clear();
  return at.replace(node.input(1 - operand->index));
}

bool fold_pad_into_conv(Site& at) {
  Node& conv = at.node;
  if (!conv.is(op::Conv) || conv.attrs.text("padding") != "given" || !conv.input(0)->type.has_rank()) return false;
  const Node* transposed = conv.input(0)->producer(op::Transpose);
  const Node* pad = (transposed ? transposed->input(0) : conv.input(0))->producer(op::Pad);
  const auto amounts = pad ? constant_ints(pad->input(1)) : std::nullopt;
  if (!amounts || pad->attrs.text("mode") != "constant" || (pad->input(2) && scalar_of(pad->input(2)) != 0.0))
    return false;

  const int rank = conv.input(0)->rank(), spatial = rank - 2;
  Ints pads = conv.attrs.ints("pads");
  pads.resize(2 * static_cast<size_t>(spatial));
  for (int axis = 0; axis < rank; ++axis) {
    const auto padded = transposed ? axis_before(*transposed, axis) : axis;
    if (!padded) return false;
    const int64_t begin = (*amounts)[*padded], end = (*amounts)[rank + *padded];
    if (begin < 0 || end < 0 || (axis < 2 && begin + end > 0)) return false;
    if (axis < 2) continue;
    pads[axis - 2] += begin;
    pads[spatial + axis - 2] += end;
  }
  Values inputs = conv.inputs();
  inputs[0] = transposed ? at.b.copy(*transposed, {pad->input(0)}).output() : pad->input(0);
  return at.replace(at.b.op("Conv", inputs, Attrs(conv.attrs).set({"pads", pads})));
}

}  // namespace

Rewrites weight_rewrites() {
  return {{"fold_into_weights", fold_into_weights}, {"fold_pad_into_conv", fold_pad_into_conv}};
}

}  // namespace treadle::core::passes
