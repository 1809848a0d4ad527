// A transposed convolution of stride s gives output q * s + p from the taps p, p + s, ... and the inputs q, q - 1, ...
// So each phase p is a plain convolution. They run as one, with a set of filters per phase, and are then interleaved.
#include <algorithm>

#include "lower/ops.h"
#include "lower/rewrite.h"
#include "ops/compose.h"

namespace treadle::core::lower {
namespace {

// Along one axis, the filters of all phases may hold this many times the original taps, the rest being zeros.
constexpr int64_t kMaxGrowth = 4;

struct PhasedAxis {
  WindowAxis original;
  WindowAxis window;  // of the plain convolution
  int64_t crop_begin = 0, crop_end = 0;

  // The original tap that this phase's tap stands for, or -1.
  int64_t tap(int64_t phase, int64_t index) const {
    const int64_t offset = phase + (window.size - 1 - index) * window.dilation * original.stride;
    return offset < original.extent() && offset % original.dilation == 0 ? offset / original.dilation : -1;
  }
};

std::optional<PhasedAxis> split_phases(const WindowAxis& axis, const Dim& input, const Dim& output,
                                       int64_t output_padding) {
  const Dim excess = output - input * axis.stride;
  if (!excess.is_constant()) return std::nullopt;
  // With the excess fixed, the pads are the same for every size of input.
  const int64_t stride = axis.stride, begin = axis.resolved_transposed(0, excess.value(), output_padding).pad_begin;
  PhasedAxis phased{.original = axis};
  WindowAxis& window = phased.window;
  window.size = stride == 1 ? axis.size : (axis.extent() + stride - 1) / stride;
  window.dilation = stride == 1 ? axis.dilation : 1;
  const int64_t skipped = std::min(begin / stride, window.extent() - 1);
  window.pad_begin = window.extent() - 1 - skipped;
  window.pad_end = std::max<int64_t>(0, begin + excess.value() + stride - 1) / stride;
  phased.crop_begin = begin - skipped * stride;
  phased.crop_end = window.pad_end * stride - begin - excess.value();
  return phased;
}

// From [C, M / groups, KH, KW] to [(groups, row phase, column phase, M / groups), rows, columns, C / groups].
Tensor phase_filters(const Tensor& w, int64_t groups, const PhasedAxis& rows, const PhasedAxis& columns) {
  const int64_t channels = w.shape[0] / groups, filters = w.shape[1];
  const int64_t width = columns.original.size, taps = rows.original.size * width;
  const Shape order{groups,  rows.original.stride, columns.original.stride,
                    filters, rows.window.size,     columns.window.size};
  const std::vector<float> source = w.floats();
  Tensor result(DType::f32, {order.count(0, 4), rows.window.size, columns.window.size, channels});
  float* target = result.as<float>();
  Shape at{0, 0, 0, 0, 0, 0};
  do {
    const int64_t row = rows.tap(at[1], at[4]), column = columns.tap(at[2], at[5]);
    for (int64_t c = 0; c < channels && row >= 0 && column >= 0; ++c) {
      target[c] = source[((at[0] * channels + c) * filters + at[3]) * taps + row * width + column];
    }
    target += channels;
  } while (advance(at, order));
  return result;
}

Tensor phase_bias(const Tensor& bias, int64_t groups, int64_t phases) {
  const int64_t filters = bias.count() / groups;
  Tensor result(DType::f32, {bias.count() * phases});
  for (int64_t i = 0; i < result.count(); ++i) result.set(i, bias.get(i / (filters * phases) * filters + i % filters));
  return result;
}

Value* interleave(Builder& b, Value* y, int64_t groups, int64_t rows, int64_t columns) {
  if (rows * columns == 1) return y;
  const int64_t filters = y->dims()[3].value() / (groups * rows * columns);
  Value* split = reshape(b, y, int_vector(b, {axis_sizes(b, y, 0, 3), b.ints({groups, rows, columns, filters})}));
  Value* sizes =
      mul(b, int_vector(b, {axis_sizes(b, y, 0, 3), b.integer(groups * filters)}), b.ints({1, rows, columns, 1}));
  return reshape(b, transpose(b, split, {0, 1, 4, 2, 5, 3, 6}), sizes);
}

Value* crop(Builder& b, Value* y, const PhasedAxis& rows, const PhasedAxis& columns) {
  if (rows.crop_begin + rows.crop_end + columns.crop_begin + columns.crop_end == 0) return y;
  const auto end = [](const PhasedAxis& axis) { return axis.crop_end > 0 ? -axis.crop_end : kOpenEnd; };
  return b.op("Slice",
              {y, b.ints({rows.crop_begin, columns.crop_begin}), b.ints({end(rows), end(columns)}), b.ints({1, 2})});
}

}  // namespace

Value* convolve_by_phases(Builder& b, const Node& node, Value* x) {
  if (!node.input(0)->type.has_rank()) return nullptr;
  const Tensor& w = *node.input(1)->constant();
  const std::vector<WindowAxis> axes = window_of(node.attrs, Ints(w.shape.begin() + 2, w.shape.end()));
  const Ints& extra = node.attrs.ints("output_padding");
  std::array<PhasedAxis, 2> phased;
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto axis =
        split_phases(axes[i], node.input(0)->dims()[2 + i], node.output()->dims()[2 + i], extra.empty() ? 0 : extra[i]);
    if (!axis || axis->window.size * axes[i].stride > kMaxGrowth * axes[i].size) return nullptr;
    phased[2 - axes.size() + i] = *axis;
  }
  const auto& [rows, columns] = phased;
  const int64_t groups = node.attrs.integer("groups"), phases = rows.original.stride * columns.original.stride;
  const Value* bias = node.input(2);
  const FusedConv conv{.window = {rows.window, columns.window}, .groups = groups, .dtype = x->dtype()};
  Value* y = conv.add(b, {x, b.constant(phase_filters(w, groups, rows, columns)),
                          bias ? b.constant(phase_bias(*bias->constant(), groups, phases)) : nullptr})
                 .output();
  return crop(b, interleave(b, y, groups, rows.original.stride, columns.original.stride), rows, columns);
}

}  // namespace treadle::core::lower
