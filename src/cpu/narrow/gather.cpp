#include "cpu/narrow/gather.h"

#include <cstring>

namespace treadle::core::cpu {

WindowGather::WindowGather(const NarrowKernel& kernel, const NarrowInput& input, const Geometry& geometry,
                           const View& x, Range channels)
    : kernel_(kernel),
      input_(input),
      g_(geometry),
      x_(x.as<char>() + channels.begin * size_of(x.dtype)),
      channels_(channels.size()),
      pixel_bytes_(geometry.in_channels * size_of(x.dtype)),
      tap_bytes_(channels_ * size_of(kernel.input)) {}

void WindowGather::pad(Rows<char> to, int64_t rows, int64_t bytes) const {
  for (int64_t row = 0; bytes > 0 && row < rows; ++row) std::memset(to[row], input_.zero_point, bytes);
}

// `taps` neighbouring pixels of one line, for each of the outputs.
void WindowGather::copy_run(const char* line, int64_t first_tap, int64_t taps, Range outputs, Rows<char> to) const {
  const WindowAxis& window = g_.x.window;
  const int64_t shift = first_tap * window.dilation - window.pad_begin;
  Staging staging = input_.staging;
  staging.from_stride = window.stride * pixel_bytes_;
  staging.to_stride = to.stride;
  for (int64_t output = outputs.begin; output < outputs.end; output += staging.rows) {
    const int64_t left = output * window.stride + shift;
    const int64_t begin = std::clamp<int64_t>(-left, 0, taps), end = std::clamp(g_.x.in - left, begin, taps);
    const Rows<char> own = to.from(output - outputs.begin);
    const bool is_inside = end - begin == taps;
    staging.rows = is_inside ? std::min(outputs.end - output, (g_.x.in - taps - left) / window.stride + 1) : 1;
    if (!is_inside) pad(own, 1, taps * tap_bytes_);
    if (begin == end) continue;
    staging.from = line + (left + begin) * pixel_bytes_;
    staging.to = own.data + begin * tap_bytes_;
    staging.count = (end - begin) * channels_;
    kernel_.stage(staging);
  }
}

void WindowGather::run(Range pixels, Rows<char> to, int64_t row_bytes) const {
  const WindowAxis &down = g_.y.window, &across = g_.x.window;
  const int64_t run_taps = channels_ == g_.in_channels && across.dilation == 1 ? across.size : 1;
  const int64_t line_bytes = across.size * tap_bytes_, window_bytes = down.size * line_bytes;
  if (is_float(kernel_.input)) pad(to.from(0, window_bytes), pixels.size(), row_bytes - window_bytes);
  for_row_pieces(pixels, g_.x.out, [&](int64_t line, Range outputs) {
    const int64_t image = line / g_.y.out, top = line % g_.y.out * down.stride - down.pad_begin;
    for (int64_t tap = 0; tap < down.size; ++tap) {
      const int64_t y = top + tap * down.dilation;
      const Rows<char> part = to.from(0, tap * line_bytes);
      if (y < 0 || y >= g_.y.in) {
        pad(part, outputs.size(), line_bytes);
        continue;
      }
      const char* from = x_ + (image * g_.y.in + y) * g_.x.in * pixel_bytes_;
      for (int64_t first = 0; first < across.size; first += run_taps)
        copy_run(from, first, run_taps, outputs, part.from(0, first * tap_bytes_));
    }
    to = to.from(outputs.size());
  });
}

}  // namespace treadle::core::cpu
