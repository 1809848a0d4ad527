#include "import/keras/module/layers/spatial.h"

#include "import/keras/module/layers/activation.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

Value* spatial_input(const Call& call) { return to_channels_first(call, call.x(spatial_rank(call.layer) + 2)); }

Flows finish_conv(const Call& call, Value* y) {
  return {{activate(call, from_channels_first(call, y), call["activation"])}};
}

Flows conv(const Call& call) {
  Value* kernel = kernel_weight(call, 0);
  const Attrs attrs = conv_attrs(call, kernel).set({"groups", call["groups"].integer(1)});
  return finish_conv(call, call.b.op("Conv", {spatial_input(call), kernel, call.optional_weight(1)}, attrs));
}

Value* depthwise(const Call& call, Value* bias) {
  // From [multiplier, C, kernel...], with the multiples of each channel side by side.
  Value* kernel = kernel_weight(call, 0);
  const int64_t channels = kernel->type.dim(1).value();
  kernel = unsqueeze(call.b, merge_axes(call.b, swap_axes(call.b, kernel, 0, 1), 0), {1});
  return call.b.op("Conv", {spatial_input(call), kernel, bias}, conv_attrs(call, kernel).set({"groups", channels}));
}

Flows depthwise_conv(const Call& call) { return finish_conv(call, depthwise(call, call.optional_weight(1))); }

Flows separable_conv(const Call& call) {
  return finish_conv(call,
                     call.b.op("Conv", {depthwise(call, nullptr), kernel_weight(call, 1), call.optional_weight(2)}));
}

Flows conv_transpose(const Call& call) {
  Value* kernel = kernel_weight(call, 0);
  const int rank = spatial_rank(call.layer);
  const Ints strides = call["strides"].ints(rank, 1), dilations = call["dilation_rate"].ints(rank, 1);
  const Ints extra = call["output_padding"].ints(rank, 0);
  const bool is_same = call["padding"].text() == "same";
  Ints pads(2 * static_cast<size_t>(rank)), output_padding(rank);
  for (int i = 0; i < rank; ++i) {
    // Keras makes the output (input - 1) * stride + tail long, where the full result has the extent for its tail.
    const int64_t extent = (kernel->type.dim(i + 2).value() - 1) * dilations[i] + 1;
    int64_t tail = is_same ? strides[i] : std::max(extent, strides[i]);
    if (call["output_padding"]) tail = (is_same ? extent % 2 : extent) + extra[i];
    const int64_t excess = std::max<int64_t>(extent - tail, 0);
    pads[i] = excess / 2;
    pads[rank + i] = excess - pads[i];
    output_padding[i] = std::max<int64_t>(tail - extent, 0);
  }
  const Attrs attrs{{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"output_padding", output_padding}};
  return finish_conv(call, call.b.op("ConvTranspose", {spatial_input(call), kernel, call.optional_weight(1)}, attrs));
}

std::string_view padding_of(const Call& call) {
  const std::string padding = call["padding"].text();
  require(padding == "valid" || padding == "same", "the padding '{}' is not supported", padding);
  return padding == "same" ? "same_upper" : "given";
}

bool takes_maximum(const Call& call) { return call.layer.kind.find("Max") != std::string::npos; }

Flows pool(const Call& call) {
  const int rank = spatial_rank(call.layer);
  const Ints size = call["pool_size"].ints(rank, 2), strides = call["strides"] ? call["strides"].ints(rank, 1) : size;
  const Attrs attrs{{"size", size}, {"strides", strides}, {"padding", padding_of(call)}};
  Value* y = call.b.op(takes_maximum(call) ? "MaxPool" : "AveragePool", {spatial_input(call)}, attrs);
  return {{from_channels_first(call, y)}};
}

Flows global_pool(const Call& call) {
  Builder& b = call.b;
  const int rank = spatial_rank(call.layer);
  Ints axes;
  for (int i = 0; i < rank; ++i) axes.push_back(first_spatial_axis(call) + i);
  Value* x = call.x(rank + 2);
  const bool keep_dims = call["keepdims"].flag();
  if (takes_maximum(call) || rank > 1 || call.mask() == nullptr) {
    return {{reduce(b, takes_maximum(call) ? "ReduceMax" : "ReduceMean", x, axes, keep_dims)}};
  }
  Value* weights = unsqueeze(b, cast(b, call.mask(), x->dtype()), {call.is_channels_first() ? 1 : 2});
  return {{div(b, reduce(b, "ReduceSum", mul(b, x, weights), axes, keep_dims),
               reduce(b, "ReduceSum", weights, axes, keep_dims))}};
}

const LayerRegistration kLayers{
    {{"Conv1D", "Conv2D", "Conv3D"}, conv, 0, with_bias<1>},
    {{"DepthwiseConv1D", "DepthwiseConv2D"}, depthwise_conv, 0, with_bias<1>},
    {{"SeparableConv1D", "SeparableConv2D"}, separable_conv, 0, with_bias<2>},
    {{"Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose"}, conv_transpose, 0, with_bias<1>},
    {{"MaxPooling1D", "MaxPooling2D", "MaxPooling3D", "AveragePooling1D", "AveragePooling2D", "AveragePooling3D"},
     pool},
    {{"GlobalMaxPooling1D", "GlobalMaxPooling2D", "GlobalMaxPooling3D", "GlobalAveragePooling1D",
      "GlobalAveragePooling2D", "GlobalAveragePooling3D"},
     global_pool},
};

}  // namespace

int spatial_rank(const Layer& layer) { return layer.kind[layer.kind.find_first_of("123")] - '0'; }

Value* to_channels_first(const Call& call, Value* x) {
  return call.is_channels_first() ? x : move_axis(call.b, x, -1, 1);
}

Value* from_channels_first(const Call& call, Value* x) {
  return call.is_channels_first() ? x : move_axis(call.b, x, 1, -1);
}

Value* kernel_weight(const Call& call, size_t index) {
  require(!call.version().is_theano,
          "it was saved with Theano, which flips kernels; load it in Keras with TensorFlow and save it again");
  const int rank = spatial_rank(call.layer);
  Ints order{rank + 1, rank};
  for (int i = 0; i < rank; ++i) order.push_back(i);
  return transpose(call.b, call.weight(index, rank + 2), order);
}

Attrs conv_attrs(const Call& call, const Value* kernel) {
  const int rank = spatial_rank(call.layer);
  const Ints dilations = call["dilation_rate"].ints(rank, 1);
  Attrs attrs{{"strides", call["strides"].ints(rank, 1)}, {"dilations", dilations}};
  if (rank > 1 || call["padding"].text() != "causal") return attrs.set({"padding", padding_of(call)});
  return attrs.set({"pads", Ints{(kernel->type.dim(2).value() - 1) * dilations[0], 0}});
}

}  // namespace treadle::core::keras
