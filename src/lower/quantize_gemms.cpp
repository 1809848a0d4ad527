// Conv and MatMul with quantised weights become QuantizedConv and QuantizedDense.
#include <algorithm>

#include "lower/channels_last.h"
#include "lower/decompose.h"
#include "lower/narrow_weights.h"
#include "lower/quantized.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {
namespace {

Value* vector_constant(Builder& b, const std::vector<float>& numbers) {
  return b.constant(Tensor::from_floats({std::ssize(numbers)}, numbers));
}

bool is_zero(const Tensor& tensor) {
  return std::all_of(tensor.as<float>(), tensor.as<float>() + tensor.count(), [](float x) { return x == 0; });
}

// The Dequantize on whose levels every element of the value lies.
const Node* find_levels(const Value* value) {
  for (const Node* node = value->producer(); node; node = node->input(0)->producer()) {
    if (node->is(op::Dequantize)) return is_per_tensor(*node) ? node : nullptr;
    if (!node->op().has(kView) && !node->is_any({op::Transpose, op::Slice, op::Gather, op::MaxPool, op::Relu})) break;
  }
  return nullptr;
}

// A layer in the making.
struct Layer {
  Builder& b;
  const NarrowWeights& weights;
  int channel_axis;
  QuantizedGemm gemm;
  Values inputs = Values(kQuantizedInputCount);

  int64_t channels() const { return weights.values.shape[channel_axis]; }

  // False unless x is quantised in a way that suits the weights.
  bool read_quantized(Value* x) {
    const Node* levels = find_levels(x);
    if (!levels || levels->attrs.flag("fp8") != weights.fp8 || !weights.is_per_channel(channel_axis)) return false;
    if (weights.values.count() / channels() > QuantizedGemm::kMaxDepth && !weights.fp8) return false;
    const std::optional<Quantization> fixed = Quantization::of(*levels);
    if (levels != x->producer() && !fixed) return false;
    inputs[kGemmX] = levels == x->producer() ? levels->input(kQuantizeX) : fixed->quantize(b, x);
    std::vector<float> scales = weights.per_channel(weights.scale, channel_axis);
    if (fixed) {
      gemm.x_zero_point = fixed->zero_point;
      for (float& scale : scales) scale *= fixed->scale;
    } else {
      inputs[kGemmDynamicScale] = levels->input(kQuantizeScale);
      inputs[kGemmDynamicZeroPoint] = levels->input(kQuantizeZeroPoint);
    }
    gemm.fp8 = weights.fp8;
    inputs[kGemmScale] = vector_constant(b, scales);
    if (!is_zero(weights.zero_point))
      inputs[kGemmWeightZeroPoint] = vector_constant(b, weights.per_channel(weights.zero_point, channel_axis));
    return true;
  }

  // [blocks, M]
  Value* by_block(const Tensor& parameter) const {
    const Tensor matrix = channel_axis == 0 ? transposed(parameter, {1, 0}) : parameter;
    const Tensor whole(DType::f32, {matrix.shape[0], channels()});
    for (int64_t i = 0; i < whole.count(); ++i) {
      const int64_t column = i % channels() / weights.block[channel_axis];
      whole.as<float>()[i] = matrix.as<float>()[i / channels() * matrix.shape[1] + column];
    }
    return b.constant(whole);
  }

  bool read_floats(Value* x) {
    if (weights.fp8) return false;
    gemm.block = weights.block[1 - channel_axis];
    gemm.bits = weights.bits;
    inputs[kGemmX] = x;
    inputs[kGemmScale] = vector_constant(b, std::vector<float>(channels(), 1));
    inputs[kGemmBlockScale] = by_block(weights.scale);
    if (!is_zero(weights.zero_point)) inputs[kGemmWeightZeroPoint] = by_block(weights.zero_point);
    return true;
  }

  Node& add(const Tensor& values, const Value* bias) {
    inputs[kGemmWeights] = b.constant(values);
    inputs[kGemmBias] = b.constant(bias ? *bias->constant() : Tensor(DType::f32, {channels()}));
    return gemm.add(b, inputs);
  }
};

void quantize_conv(Node& node, const std::function<bool(const Node&)>& accepts) {
  const int rank = node.output()->rank();
  if (rank > 4 || (node.input(2) && !node.input(2)->constant()) || !find_levels(node.input(0))) return;
  const auto weights = NarrowWeights::of(node.input(1));
  if (!weights) return;
  Builder b(node);
  const Shape& shape = weights->values.shape;
  const auto window = image_window(node, Ints(shape.begin() + 2, shape.end()));
  Layer layer{b, *weights, 0, {.is_conv = true, .window = window, .groups = node.attrs.integer("groups")}};
  if (!layer.read_quantized(node.input(0))) return;
  layer.inputs[kGemmX] = to_channels_last(b, layer.inputs[kGemmX], rank);
  const Node& conv = layer.add(channels_last_weights(weights->values, window), node.input(2));
  if (accepts(conv)) replace_node(node, to_channels_first(b, conv.output(), rank));
}

void quantize_matmul(Node& node, const std::function<bool(const Node&)>& accepts) {
  const Value* matrix = node.input(1);
  if (!node.input(0)->type.has_rank() || !matrix->type.has_rank() || matrix->rank() != 2) return;
  const bool is_transposed = permutation_of(matrix) == Ints{1, 0};
  const auto weights = NarrowWeights::of(is_transposed ? matrix->producer()->input(0) : matrix);
  if (!weights) return;
  Builder b(node);
  for (const auto read : {&Layer::read_quantized, &Layer::read_floats}) {
    Layer layer{b, *weights, is_transposed ? 0 : 1, {.transposed = is_transposed}};
    if (!(layer.*read)(node.input(0))) continue;
    const Node& dense = layer.add(weights->values, nullptr);
    if (accepts(dense)) return replace_node(node, dense.output());
  }
}

}  // namespace

void quantize_gemms(Graph& graph, const std::function<bool(const Node&)>& accepts) {
  if (!has_op(graph, op::Dequantize)) return;
  rewrite_nodes(graph, [&](Node& node) {
    if (!node.is_any({op::Conv, op::MatMul}) || node.output()->dtype() != DType::f32) return;
    if (!node.output()->type.has_rank()) return;
    node.is(op::Conv) ? quantize_conv(node, accepts) : quantize_matmul(node, accepts);
  });
}

SignedWeights::SignedWeights(const Node& node) {
  const QuantizedGemm gemm = QuantizedGemm::of(node);
  const Tensor& given = *node.input(kGemmWeights)->constant();
  values = gemm.is_conv || gemm.transposed ? Tensor::copy_of(given) : transposed(given, {1, 0});
  const int64_t channels = values.shape[0], depth = values.count() / channels;
  values = values.reshaped({channels, depth});
  zero_points.resize(channels);
  sums.resize(channels);
  if (gemm.fp8) return;
  const int shift = values.dtype == DType::u8 ? 128 : 0;
  values.dtype = DType::i8;
  const Value* stated = node.input(kGemmWeightZeroPoint);
  for (int64_t channel = 0; channel < channels; ++channel) {
    zero_points[channel] = (stated ? static_cast<int32_t>(stated->constant()->get(channel)) : 0) - shift;
    for (int8_t& value : std::span(values.as<int8_t>() + channel * depth, depth)) {
      value = static_cast<int8_t>(value ^ shift);
      sums[channel] += value - zero_points[channel];
    }
  }
}

}  // namespace treadle::core::lower
