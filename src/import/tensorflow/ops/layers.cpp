// Convolution, pooling and normalisation.

#include <algorithm>

#include "import/tensorflow/ops/layout.h"
#include "import/tensorflow/rewrites.h"

namespace treadle::core::tensorflow {
namespace {

constexpr double kDefaultEpsilon = 1e-4;

Layout window_layout(const Call& c) { return {c, c.node.op.find("3D") == std::string::npos ? 4 : 5}; }

Attrs window_attrs(const Call& c, const Layout& layout, const Ints& strides) {
  Attrs attrs{{"strides", layout.spatial(strides, "strides")},
              {"dilations", layout.spatial(c.node.ints("dilations"), "dilations")}};
  const std::string padding = c.node.text("padding");
  if (padding == "SAME") return attrs.set({"padding", "same_upper"});
  if (padding == "VALID") return attrs;
  const Ints pairs = c.node.ints("explicit_paddings");
  require(padding == "EXPLICIT" && std::ssize(pairs) == 2 * layout.rank(), "cannot read the padding '{}' {}", padding,
          pairs);
  Ints pads;
  for (const int side : {0, 1})
    for (int i = 0; i < layout.rank() - 2; ++i) pads.push_back(pairs[2 * (layout.first_spatial_axis() + i) + side]);
  return attrs.set({"pads", pads});
}

// TensorFlow's filters are [k..., C, M].
Value* weights_of(Builder& b, Value* filter, const Layout& layout) {
  return transpose(b, filter, layout.rank() == 4 ? Ints{3, 2, 0, 1} : Ints{4, 3, 0, 1, 2});
}

Value* convolve(Call& c, Value* filter, int64_t groups) {
  const Layout layout = window_layout(c);
  const Attrs attrs = window_attrs(c, layout, c.node.ints("strides")).set({"groups", groups});
  return layout.restore(c.b.op("Conv", {layout.channels_first(c.in(0)), weights_of(c.b, filter, layout)}, attrs));
}

// Groups show only in that the input has more channels than the filter.
Value* convolution(Call& c) {
  const Type &x = c.in(0)->type, &filter = c.in(1)->type;
  int64_t groups = 1;
  if (x.has_rank() && filter.has_rank()) {
    const Dim &channels = x.dim(window_layout(c).channel_axis()), &per_group = filter.dim(-2);
    if (channels.is_constant() && per_group.is_constant() && per_group.value() > 0 &&
        channels.value() % per_group.value() == 0)
      groups = std::max<int64_t>(channels.value() / per_group.value(), 1);
  }
  return convolve(c, c.in(1), groups);
}

Value* depthwise_convolution(Call& c) {
  return convolve(c, unsqueeze(c.b, merge_axes(c.b, c.in(1), 2), {2}), fixed_size(c.in(1), 2));
}

Value* transposed_convolution(Call& c) {
  Builder& b = c.b;
  const Layout layout = window_layout(c);
  const int spatial_axes = layout.rank() - 2;
  const int first = fixed_size(c.in(0), 0) == spatial_axes ? 0 : layout.first_spatial_axis();
  Value *x = layout.channels_first(c.in(2)),
        *sizes = slice(b, cast(b, c.in(0), DType::i64), 0, first, first + spatial_axes);
  Attrs attrs = window_attrs(c, layout, c.node.ints("strides"));
  // With pads given, what the output has beyond the windows' reach lies at its end.
  if (c.node.text("padding") == "VALID") attrs.set({"pads", Ints(2 * static_cast<size_t>(spatial_axes))});
  return layout.restore(b.op("ConvTranspose", {x, weights_of(b, c.in(1), layout), nullptr, sizes}, attrs));
}

Value* pool_channels_first(Call& c, std::string_view op) {
  const Layout layout = window_layout(c);
  const bool from_inputs = c.node.op == "MaxPoolV2";
  Attrs attrs = window_attrs(c, layout, from_inputs ? c.ints(2) : c.node.ints("strides"));
  attrs.set({"size", layout.spatial(from_inputs ? c.ints(1) : c.node.ints("ksize"), "ksize")});
  return c.b.op(op, {layout.channels_first(c.in(0))}, attrs);
}

Value* pool(Call& c, std::string_view op) { return window_layout(c).restore(pool_channels_first(c, op)); }

Values pool_with_positions(Call& c) {
  Builder& b = c.b;
  Value* x = c.in(0);
  Value *plane = mul(b, axis_size(b, x, 1), axis_size(b, x, 2)), *channels = axis_size(b, x, 3);
  Value* flat = pool(c, "MaxPoolIndices");  // counted with the channels first
  Value *planes = div(b, flat, plane), *pixel = b.op("Mod", {flat, plane});
  if (c.node.flag("include_batch_in_index")) pixel = add(b, pixel, mul(b, div(b, planes, channels), plane));
  Value* position = add(b, mul(b, pixel, channels), b.op("Mod", {planes, channels}));
  return {pool(c, "MaxPool"), cast(b, position, c.node.dtype("Targmax", DType::i64))};
}

Value* add_bias(Call& c) {
  const bool is_first = c.node.text("data_format").starts_with("NC");
  return add(c.b, c.in(0), is_first ? along_axis(c.b, c.in(1), c.in(0), 1) : c.in(1));
}

// Keras writes a layer norm as a batch of one whose channels are the rows.
bool is_layer_norm(const Value* x, const Layout& layout) {
  return layout.channel_axis() == 1 && x->type.has_rank() && x->type.dim(0) == Dim(1);
}

Value* layer_norm(Call& c, Value* x) {
  Builder& b = c.b;
  Value* y = b.op("LayerNorm", {x}, {{"axis", 2}, {"epsilon", c.node.real("epsilon", kDefaultEpsilon)}});
  const auto is_filled_with = [&](int input, int64_t number) {
    const SourceNode* filled = c.edge(input).from("Fill");
    return filled && filled->input(1).is_constant({number});
  };
  if (!is_filled_with(1, 1)) y = mul(b, y, along_axis(b, c.in(1), x, 1));
  if (!is_filled_with(2, 0)) y = add(b, y, along_axis(b, c.in(2), x, 1));
  return cast(b, y, c.in(0)->dtype());
}

// In training mode a batch is normalised by its own statistics. The outputs after y are the statistics to keep.
Values fused_batch_norm(Call& c) {
  Builder& b = c.b;
  const Layout layout(c, c.node.text("data_format", "NHWC").size() == 5 ? 5 : 4);
  Value* x = cast(b, c.in(0), c.in(1)->dtype());
  const auto normalized = [&](Value* input, Value* mean, Value* variance) {
    const NormStatistics statistics{c.in(1), c.in(2), mean, variance, c.node.real("epsilon", kDefaultEpsilon)};
    return cast(b, batch_norm(b, input, layout.channel_axis() - layout.rank(), statistics), c.in(0)->dtype());
  };
  if (!c.node.flag("is_training", true)) return {normalized(x, c.in(3), c.in(4)), c.in(3), c.in(4)};

  Ints others;
  for (int axis = 0; axis < layout.rank(); ++axis)
    if (axis != layout.channel_axis()) others.push_back(axis);
  Value* mean = reduce(b, "ReduceMean", x, others, true);
  Value* centered = sub(b, x, mean);
  Value* variance = reduce(b, "ReduceMean", mul(b, centered, centered), others, false);
  Value* count = cast(b, div(b, element_count(b, x), element_count(b, variance)), x->dtype());
  Value* unbiased = mul(b, variance, div(b, count, clamp(b, sub(b, count, 1.0), scalar_like(b, count, 1), nullptr)));
  const double rate = c.node.real("exponential_avg_factor", 1);
  const auto averaged = [&](int old, Value* current) {
    return rate == 1 ? current : add(b, mul(b, c.in(old), 1 - rate), mul(b, current, rate));
  };
  Value* y = is_layer_norm(x, layout) ? layer_norm(c, x) : normalized(centered, fill_like(b, variance, 0), variance);
  return {y, averaged(3, squeeze(b, mean, others)), averaged(4, unbiased)};
}

Value* global_batch_norm(Call& c) {
  Value* scale = c.node.flag("scale_after_normalization") ? c.in(4) : nullptr;
  return batch_norm(c.b, c.in(0), -1, {scale, c.in(3), c.in(1), c.in(2), c.node.real("variance_epsilon", 0)});
}

Value* local_response_norm(Call& c) {
  const Layout layout(c, 4);
  const int64_t radius = c.node.integer("depth_radius", 5),
                size = 2 * std::clamp<int64_t>(radius, -1, kMaxDimension) + 1;
  return layout.restore(c.b.op("LRN", {layout.channels_first(c.in(0))},
                               {{"size", size},
                                {"alpha", c.node.real("alpha", 1) * static_cast<double>(size)},
                                {"beta", c.node.real("beta", 0.5)},
                                {"bias", c.node.real("bias", 1)}}));
}

// (x, p): x times the probability p of being kept, or 1 - p.
Value* thin_out(Call& c) {
  Value* p = cast(c.b, c.in(1), c.in(0)->dtype());
  return mul(c.b, c.in(0), c.node.flag("complement") ? sub(c.b, scalar_like(c.b, p, 1), p) : p);
}

const ConverterRegistration kConverters{
    {"Conv2D Conv3D", convolution},
    {"DepthwiseConv2dNative", depthwise_convolution},
    {"Conv2DBackpropInput Conv3DBackpropInputV2", transposed_convolution},
    {"MaxPool MaxPoolV2 MaxPool3D", [](Call& c) { return pool(c, "MaxPool"); }},
    {"AvgPool AvgPool3D", [](Call& c) { return pool(c, "AveragePool"); }},
    {"MaxPoolWithArgmax", pool_with_positions, "output argmax"},
    {"BiasAdd", add_bias},
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", fused_batch_norm,
     "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
    {"BatchNormWithGlobalNormalization", global_batch_norm},
    {"LRN", local_response_norm},
    {kMeanDropout, thin_out},
};

}  // namespace
}  // namespace treadle::core::tensorflow
