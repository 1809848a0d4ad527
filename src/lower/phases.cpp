// A transposed convolution of stride s gives output q * s + p from the taps p, p + s, ... and the inputs q, q - 1, ...
// So each phase p is a plain convolution. Neighbouring phases that read the same inputs run as one, with a set of
// filters per phase, and all are then interleaved. No filter is padded with zeros, which would spread a NaN.
#include <algorithm>

#include "lower/ops.h"
#include "lower/rewrite.h"
#include "ops/compose.h"

namespace treadle::core::lower {
namespace {

// Along one axis, the windows of all phases may span this many times the original taps.
constexpr int64_t kMaxGrowth = 4;

// The taps of a PhasedAxis's window that one phase has: `count` of them, `step` apart.
struct Taps {
  int64_t first = 0, step = 1, count = 0;

  bool operator==(const Taps&) const = default;
};

struct PhasedAxis {
  WindowAxis original;
  WindowAxis window;  // of the plain convolution
  int64_t crop_begin = 0, crop_end = 0;

  // The original tap that this phase's tap stands for, or -1.
  int64_t tap(int64_t phase, int64_t index) const {
    const int64_t offset = phase + (window.size - 1 - index) * window.dilation * original.stride;
    return offset < original.extent() && offset % original.dilation == 0 ? offset / original.dilation : -1;
  }

  Taps taps(int64_t phase) const {
    Taps found;
    for (int64_t index = 0; index < window.size; ++index) {
      if (tap(phase, index) < 0) continue;
      if (found.count == 0) found.first = index;
      if (found.count == 1) found.step = index - found.first;
      ++found.count;
    }
    return found;
  }

  // The window of just those taps. A negative pad stands for outputs to drop.
  WindowAxis narrowed(const Taps& taps) const {
    WindowAxis part{.size = taps.count, .dilation = taps.step * window.dilation};
    const int64_t skipped = taps.first * window.dilation;
    part.pad_begin = window.pad_begin - skipped;
    part.pad_end = window.pad_end - (window.extent() - skipped - part.extent());
    return part;
  }
};

// Consecutive phases, numbered by row and then column, that have the same taps.
struct PhaseRun {
  int64_t first, count;
  Taps rows, columns;

  bool is_empty() const { return rows.count == 0 || columns.count == 0; }
};

std::vector<PhaseRun> phase_runs(const PhasedAxis& rows, const PhasedAxis& columns) {
  std::vector<PhaseRun> runs;
  const int64_t across = columns.original.stride;
  for (int64_t phase = 0; phase < rows.original.stride * across; ++phase) {
    const PhaseRun next{phase, 1, rows.taps(phase / across), columns.taps(phase % across)};
    if (!runs.empty() && runs.back().rows == next.rows && runs.back().columns == next.columns)
      ++runs.back().count;
    else
      runs.push_back(next);
  }
  return runs;
}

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

// From [C, M / groups, KH, KW] to [(groups, phase, M / groups), rows, columns, C / groups].
Tensor phase_filters(const Tensor& w, int64_t groups, const PhasedAxis& rows, const PhasedAxis& columns,
                     const PhaseRun& run) {
  const int64_t channels = w.shape[0] / groups, filters = w.shape[1];
  const int64_t width = columns.original.size, taps = rows.original.size * width;
  const Shape order{groups, run.count, filters, run.rows.count, run.columns.count};
  const Tensor source = w.converted(DType::f32);
  Tensor result(DType::f32, {order.count(0, 3), run.rows.count, run.columns.count, channels});
  float* target = result.as<float>();
  Shape at{0, 0, 0, 0, 0};
  do {
    const int64_t phase = run.first + at[1];
    const int64_t row = rows.tap(phase / columns.original.stride, run.rows.first + at[3] * run.rows.step);
    const int64_t column = columns.tap(phase % columns.original.stride, run.columns.first + at[4] * run.columns.step);
    for (int64_t c = 0; c < channels; ++c)
      *target++ = source.as<float>()[((at[0] * channels + c) * filters + at[2]) * taps + row * width + column];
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

// Drops that many rows and columns at each end.
Value* crop(Builder& b, Value* y, const Ints& begins, Ints ends) {
  if (begins == Ints{0, 0} && ends == Ints{0, 0}) return y;
  for (int64_t& end : ends) end = end > 0 ? -end : kOpenEnd;
  return b.op("Slice", {y, b.ints(begins), b.ints(ends), b.ints({1, 2})});
}

// [N, H, W, (groups, phase, M / groups)]
Value* convolve_run(Builder& b, const Node& node, Value* x, const std::array<PhasedAxis, 2>& phased,
                    const PhaseRun& run) {
  const auto& [rows, columns] = phased;
  const Tensor& w = *node.input(1)->constant();
  const int64_t groups = node.attrs.integer("groups");
  const Value* given = node.input(2);
  const Tensor bias =
      phase_bias(given ? *given->constant() : Tensor(DType::f32, {groups * w.shape[1]}), groups, run.count);
  if (run.is_empty()) {
    const auto growth = [](const WindowAxis& axis) { return axis.pad_begin + axis.pad_end + 1 - axis.extent(); };
    Value* sizes = add(b, axis_sizes(b, x, 0, 3), b.ints({0, growth(rows.window), growth(columns.window)}));
    return expand(b, b.constant(bias.converted(x->dtype())), int_vector(b, {sizes, b.integer(1)}));
  }
  FusedConv conv{
      .window = {rows.narrowed(run.rows), columns.narrowed(run.columns)}, .groups = groups, .dtype = x->dtype()};
  Ints begins, ends;
  for (WindowAxis& axis : conv.window) {
    begins.push_back(std::max<int64_t>(-axis.pad_begin, 0));
    ends.push_back(std::max<int64_t>(-axis.pad_end, 0));
    axis.pad_begin += begins.back();
    axis.pad_end += ends.back();
  }
  Value* filters = b.constant(phase_filters(w, groups, rows, columns, run));
  return crop(b, conv.add(b, {x, filters, given ? b.constant(bias) : nullptr}).output(), begins, ends);
}

Value* join_runs(Builder& b, Values parts, int64_t groups) {
  if (parts.size() == 1) return parts[0];
  if (groups == 1) return concat(b, parts, 3);
  for (Value*& part : parts) part = split_axis(b, part, 3, {b.ints({groups, part->dims()[3].value() / groups})});
  return merge_axes(b, concat(b, parts, 4), 3);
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
  const int64_t groups = node.attrs.integer("groups");
  Values parts;
  for (const PhaseRun& run : phase_runs(rows, columns)) parts.push_back(convolve_run(b, node, x, phased, run));
  Value* y = interleave(b, join_runs(b, parts, groups), groups, rows.original.stride, columns.original.stride);
  return crop(b, y, {rows.crop_begin, columns.crop_begin}, {rows.crop_end, columns.crop_end});
}

}  // namespace treadle::core::lower
