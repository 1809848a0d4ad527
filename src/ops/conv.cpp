#include <algorithm>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/gemv.h"
#include "ops/window.h"

namespace treadle::core {
namespace {

constexpr int kBias = 2, kOutputSize = 3;

// What Conv and ConvTranspose know alike.
struct ConvTypes {
  Dims x, w;
  int64_t groups;
  std::optional<std::vector<WindowAxis>> window;  // absent while the kernel's size is free
};

// Nothing if neither the input nor the weights give the rank.
std::optional<ConvTypes> conv_types(Inference& inference) {
  require(inference.dtype(0) != DType::boolean, "the input must hold numbers, not bool");
  inference.require_same_dtype(0, 1);
  inference.require_same_dtype(0, kBias);
  const int64_t groups = inference.attrs().integer("groups");
  require(groups >= 1 && groups <= kMaxDimension, "groups is {}; it must be from 1 to {}", groups, kMaxDimension);
  const Type& ranked = inference.in(inference.in(1).has_rank() ? 1 : 0);
  if (!ranked.has_rank()) return std::nullopt;
  const int rank = ranked.rank();
  require(rank >= 3, "the input and the weights need at least 3 axes, not {}", rank);

  ConvTypes types{inference.dims(0, rank), inference.dims(1, rank), groups};
  if (const auto kernel = to_ints(Dims(types.w.begin() + 2, types.w.end()))) {
    types.window = window_of(inference.attrs(), *kernel);
  }
  inference.require_equal(floor_div(types.w[0], groups) * groups, types.w[0],
                          "the weights' first size, {}, does not divide into {} groups", types.w[0], groups);
  return types;
}

void check_channels(Inference& inference, const Dim& found, const Dim& inputs, const Dim& outputs) {
  inference.require_equal(found, inputs, "the input has {} channels but the weights expect {}", found, inputs);
  if (!inference.has(kBias)) return;
  const Dim bias = inference.dims(kBias, 1)[0];
  inference.require_equal(bias, outputs, "the bias has {} elements for {} output channels", bias, outputs);
}

void infer_conv(Inference& inference) {
  const auto types = conv_types(inference);
  if (!types) return inference.set(Type(inference.dtype(0)));
  const auto& [x, w, groups, window] = *types;
  check_channels(inference, x[1], w[1] * groups, w[0]);
  Dims dims{x[0], w[0]};
  for (int axis = 2; axis < static_cast<int>(x.size()); ++axis) {
    dims.push_back(window ? infer_window(inference, (*window)[axis - 2], x[axis], axis) : Inference::fresh());
  }
  inference.set(Type(inference.dtype(0), dims));
}

Ints output_padding_of(const Attrs& attrs, size_t axes) {
  const Ints& values = attrs.ints("output_padding");
  if (values.empty()) return Ints(axes);
  const bool in_range =
      std::all_of(values.begin(), values.end(), [](int64_t value) { return value >= 0 && value <= kMaxDimension; });
  require(values.size() == axes && in_range, "output_padding is {}; expected {} sizes", values, axes);
  return values;
}

Dim transposed_size(const WindowAxis& axis, const Dim& input, int64_t output_padding) {
  if (axis.padding != WindowAxis::Padding::given) return input * axis.stride;
  return (input - 1) * axis.stride + (axis.extent() + output_padding - axis.pad_begin - axis.pad_end);
}

void infer_conv_transpose(Inference& inference) {
  const auto types = conv_types(inference);
  if (!types) return inference.set(Type(inference.dtype(0)));
  const auto& [x, w, groups, window] = *types;
  check_channels(inference, x[1], w[0], w[1] * groups);
  const size_t axes = x.size() - 2;
  const Ints output_padding = output_padding_of(inference.attrs(), axes);
  const bool is_sized = inference.has(kOutputSize);
  if (is_sized) inference.require_integer(kOutputSize);
  const auto sizes = is_sized ? inference.sizes(kOutputSize) : std::nullopt;
  if (sizes) require(sizes->size() == axes, "the output size is {}; expected {} sizes", *sizes, axes);

  Dims dims{x[0], w[1] * groups};
  for (size_t i = 0; i < axes; ++i) {
    if (sizes) {
      dims.push_back((*sizes)[i]);
    } else {
      dims.push_back(window && !is_sized ? transposed_size((*window)[i], x[i + 2], output_padding[i])
                                         : Inference::fresh());
    }
    inference.require_at_least(dims.back(), 0, "the output would have {} elements along axis {}", dims.back(), i + 2);
  }
  inference.set(Type(inference.dtype(0), dims));
}

std::vector<WindowAxis> kernel_window(const Operands& operands) {
  const Shape& w = operands.in(1).shape;
  return window_of(operands.attrs(), Ints(w.begin() + 2, w.end()));
}

std::vector<double> bias_of(const Operands& operands) {
  return operands.has(kBias) ? operands.in(kBias).doubles() : std::vector<double>(operands.out().shape[1]);
}

// At each position, the weights times the patch of the input under the window.
void conv(Operands& operands) {
  const View &x = operands.in(0), &w = operands.in(1), &y = operands.out();
  const Shape input = spatial_shape(x.shape), output = spatial_shape(y.shape);
  const auto window = resolved(kernel_window(operands), input);
  const std::vector<double> xs = x.doubles(), ws = w.doubles(), bias = bias_of(operands);
  const int64_t groups = operands.attrs().integer("groups"), channels = x.shape[1], filters = y.shape[1];
  const int64_t kernel = w.shape.count(2, w.rank()), rows = filters / groups, depth = w.shape[1] * kernel;
  const int64_t input_plane = input.count(), output_plane = output.count();

  std::vector<double> patch, accumulators;
  Shape position(Ints(output.rank()));
  for (int64_t at = 0; at < output_plane; ++at, advance(position, output)) {
    const auto taps = taps_at(window, input, position);
    patch.assign(channels * kernel, 0);
    for (int64_t n = 0; n < x.shape[0]; ++n) {
      for (int64_t c = 0; c < channels; ++c) {
        const double* plane = xs.data() + (n * channels + c) * input_plane;
        for (const WindowTap& tap : taps) patch[c * kernel + tap.window] = plane[tap.input];
      }
      accumulators = bias;
      for (int64_t g = 0; g < groups; ++g) {
        add_gemv(ws.data() + g * rows * depth, patch.data() + g * depth, accumulators.data() + g * rows, rows, depth);
      }
      for (int64_t m = 0; m < filters; ++m) y.set((n * filters + m) * output_plane + at, accumulators[m]);
    }
  }
}

// Each input element adds its multiple of the kernel to the output under its window.
void conv_transpose(Operands& operands) {
  const View &x = operands.in(0), &w = operands.in(1), &y = operands.out();
  const Shape input = spatial_shape(x.shape), output = spatial_shape(y.shape);
  auto window = kernel_window(operands);
  const Ints output_padding = output_padding_of(operands.attrs(), window.size());
  for (int i = 0; i < input.rank(); ++i)
    window[i] = window[i].resolved_transposed(input[i], output[i], output_padding[i]);
  const std::vector<double> ws = w.doubles(), bias = bias_of(operands);
  const int64_t channels = x.shape[1], filters = y.shape[1], group_filters = w.shape[1];
  const int64_t group_channels = channels / operands.attrs().integer("groups"), kernel = w.shape.count(2, w.rank());
  const int64_t input_plane = x.count() == 0 ? 0 : input.count(), output_plane = output.count();

  std::vector<double> ys(y.count());
  for (int64_t i = 0; i < y.count(); ++i) ys[i] = bias[i / output_plane % filters];
  Shape position(Ints(input.rank()));
  for (int64_t at = 0; at < input_plane; ++at, advance(position, input)) {
    const auto taps = taps_at(window, output, position);
    for (int64_t plane = 0; plane < x.shape[0] * channels; ++plane) {
      const int64_t n = plane / channels, c = plane % channels;
      const double value = x.get(plane * input_plane + at);
      for (int64_t m = 0; m < group_filters; ++m) {
        const double* weights = ws.data() + (c * group_filters + m) * kernel;
        double* accumulators = ys.data() + (n * filters + c / group_channels * group_filters + m) * output_plane;
        for (const WindowTap& tap : taps) accumulators[tap.input] += value * weights[tap.window];
      }
    }
  }
  y.assign(ys);
}

void map_conv_axes(AxisMapping& mapping) {
  const Node& node = mapping.node();
  mapping.pass(0, 0, 0);
  if (node.attrs.integer("groups") == 1) {
    for (const int input : {0, 1}) mapping.set(input, 1, {.kind = AxisFlow::kReduced, .neutral = 0});
    for (const int input : {1, kBias}) mapping.pass(input, 0, 1);
  }
  const std::optional<Ints> kernel = to_ints(Dims(node.input(1)->dims().begin() + 2, node.input(1)->dims().end()));
  if (!kernel) return;
  int axis = 2;
  for (const WindowAxis& window : window_of(node.attrs, *kernel)) {
    mapping.set(0, axis, {AxisFlow::kWindow, axis, window, 0});
    ++axis;
  }
}

void map_conv_transpose_axes(AxisMapping& mapping) {
  mapping.pass(0, 0, 0);
  for (int axis = 2; axis < mapping.rank(); ++axis) mapping.set(0, axis, {AxisFlow::kMixed, axis});
}

const OpRegistration kOps{
    // Conv(x [N, C, spatial...], w [M, C / groups, kernel...], bias? [M]): cross-correlation, padded with zeros.
    {.name = "Conv",
     .min_inputs = 2,
     .max_inputs = 3,
     .attrs = window_attrs({{"groups", 1}}),
     .infer = infer_conv,
     .reference = conv,
     .map_axes = map_conv_axes},
    // ConvTranspose(x [N, C, spatial...], w [C, M / groups, kernel...], bias? [M], output_size?): Conv's adjoint.
    // The full result has (input - 1) * stride + extent + output_padding elements an axis. Given pads crop it, and
    // "same" padding crops it to input * stride. output_size holds the spatial sizes and overrides both: any excess is
    // then cropped as `padding` says ("given" with no pads as "same_lower"), and a shortfall is bias at the end.
    {.name = "ConvTranspose",
     .min_inputs = 2,
     .max_inputs = 4,
     .attrs = window_attrs({{"groups", 1}, {"output_padding", Ints{}}}),
     .size_inputs = input_mask(kOutputSize),
     .infer = infer_conv_transpose,
     .reference = conv_transpose,
     .map_axes = map_conv_transpose_axes},
};

}  // namespace
}  // namespace treadle::core
