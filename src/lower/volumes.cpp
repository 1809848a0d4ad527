// A 3-D convolution is a 2-D one over each frame, once the frames under its window are laid side by side as channels.
#include "lower/ops.h"
#include "lower/rewrite.h"
#include "ops/compose.h"

namespace treadle::core::lower {
namespace {

// From [M, C, frames, rows, columns] to [M, rows, columns, (frames, C)].
Tensor frame_filters(const Tensor& w) {
  const int64_t channels = w.shape[1], frames = w.shape[2], taps = w.shape[3] * w.shape[4];
  const std::vector<float> source = w.floats();
  Tensor result(DType::f32, {w.shape[0], w.shape[3], w.shape[4], frames * channels});
  const float* next = source.data();
  for (int64_t filter = 0; filter < w.shape[0]; ++filter)
    for (int64_t c = 0; c < channels; ++c)
      for (int64_t frame = 0; frame < frames; ++frame)
        for (int64_t tap = 0; tap < taps; ++tap)
          result.as<float>()[((filter * taps + tap) * frames + frame) * channels + c] = *next++;
  return result;
}

// From [N, D, H, W, (groups, C)] to [N, output frames, H, W, (groups, frames under the window, C)].
Value* frames_under(Builder& b, Value* x, const WindowAxis& axis, int64_t groups, int64_t channels) {
  if (axis.pad_begin + axis.pad_end > 0)
    x = b.op("Pad", {x, b.ints({0, axis.pad_begin, 0, 0, 0, 0, axis.pad_end, 0, 0, 0})});
  if (axis.size == 1 && axis.stride == 1) return x;
  x = split_axis(b, x, 4, {b.ints({groups, channels})});
  Values frames;
  for (int64_t first = 0; first < axis.extent(); first += axis.dilation) {
    const int64_t after = axis.extent() - 1 - first;
    frames.push_back(slice(b, x, 1, first, after > 0 ? -after : kOpenEnd, axis.stride));
  }
  return merge_axes(b, concat(b, frames, 5), 4);
}

}  // namespace

Value* convolve_by_frames(Builder& b, const Node& node) {
  constexpr int64_t kMostFrames = 16;
  if (!node.input(0)->type.has_rank()) return nullptr;
  const Tensor& w = *node.input(1)->constant();
  const std::vector<WindowAxis> axes = window_of(node.attrs, Ints(w.shape.begin() + 2, w.shape.end()));
  const Dim& depth = node.input(0)->dims()[2];
  if (!depth.is_constant() && axes[0].stride > 1 && axes[0].padding != WindowAxis::Padding::given) return nullptr;
  const WindowAxis axis = axes[0].resolved(depth.is_constant() ? depth.value() : 1);
  // A slice would hide that a clip is too short for the window, which the original reports.
  if (axis.size > kMostFrames || (!depth.is_constant() && axis.pad_begin + axis.pad_end + 1 < axis.extent()))
    return nullptr;

  const FusedConv conv{
      .window = {axes[1], axes[2]}, .groups = node.attrs.integer("groups"), .dtype = node.input(0)->dtype()};
  Value* frames = frames_under(b, transpose(b, node.input(0), {0, 2, 3, 4, 1}), axis, conv.groups, w.shape[1]);
  Value* y = conv.add(b, {merge_axes(b, frames, 0), b.constant(frame_filters(w)), node.input(2)}).output();
  return transpose(b, reshape(b, y, int_vector(b, {axis_sizes(b, frames, 0, 2), axis_sizes(b, y, 1)})),
                   {0, 4, 1, 2, 3});
}

}  // namespace treadle::core::lower
