#include "cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

using Kind = WindowRow::Kind;

constexpr int kPixels = 4;

template <Kind kKind>
HWY_INLINE Vec take_tap(Vec sum, Vec x, Vec weight) {
  if constexpr (kKind == Kind::weighted) return hn::MulAdd(x, weight, sum);
  return kKind == Kind::sum ? sum + x : maximum(sum, x);
}

// Up to kPixels pixels by kVectors vectors of channels. Only a tile at an edge tests its taps and pixels.
template <Kind kKind, int kVectors, bool kAtEdge, class Access>
HWY_INLINE void slide_tile(const WindowRow& row, int64_t pixel, Range taps, int64_t channel, Access access) {
  const int64_t pixels = kAtEdge ? row.pixels.end - pixel : kPixels;
  const int64_t first = pixel * row.stride - row.pad, pixel_step = row.stride * row.channels;
  Vec accumulators[kPixels][kVectors];
  TREADLE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    Vec initial = kKind == Kind::max ? hn::Neg(hn::Inf(kFloats)) : zero();
    if constexpr (kKind == Kind::weighted) initial = load(row.bias + channel + v * kLanes);
    TREADLE_UNROLL
    for (int p = 0; p < kPixels; ++p) accumulators[p][v] = initial;
  }
  for (int64_t r = 0; r < row.rows; ++r) {
    for (int64_t k = taps.begin; k < taps.end; ++k) {
      const int64_t column = first + k * row.dilation;
      const float* x = row.x[r] + column * row.channels + channel;
      Vec weights[kVectors];
      TREADLE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        weights[v] = kKind == Kind::weighted ? load(row.weights[r * row.size + k] + channel + v * kLanes) : zero();
      }
      TREADLE_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        if (kAtEdge && static_cast<uint64_t>(column + p * row.stride) >= static_cast<uint64_t>(row.width)) continue;
        TREADLE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          accumulators[p][v] =
              take_tap<kKind>(accumulators[p][v], access.load(x + p * pixel_step + v * kLanes), weights[v]);
        }
      }
    }
  }
  const float low = row.epilogue->low, high = row.epilogue->high;
  const float* residual = row.residual;
  const Out y{row.y, row.channels};
  TREADLE_UNROLL
  for (int p = 0; p < kPixels; ++p) {
    if (p >= pixels) break;
    TREADLE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = (pixel + p) * y.stride + channel + v * kLanes;
      Vec sum = accumulators[p][v];
      if constexpr (kKind == Kind::weighted) sum = clamp(residual ? sum + access.load(residual + at) : sum, low, high);
      access.store(sum, y.data + at);
    }
  }
}

template <Kind kKind, bool kAtEdge>
HWY_NOINLINE void slide_pixels(const WindowRow& row, int64_t pixel) {
  Range taps{0, row.size};
  if (kAtEdge && row.size > row.width) {  // most of such a window is padding
    const int64_t first = pixel * row.stride - row.pad;
    const int64_t last = first + (HWY_MIN(kPixels, row.pixels.end - pixel) - 1) * row.stride;
    taps = {HWY_MAX(-last, 0) / row.dilation, HWY_MIN(row.size, divide_up(row.width - first, row.dilation))};
  }
  int64_t channel = 0;
  for (; channel + kPanel <= row.channels; channel += kPanel) {
    slide_tile<kKind, kTileVectors, kAtEdge>(row, pixel, taps, channel, Whole{});
  }
  for (; channel < row.channels; channel += kLanes) {
    slide_tile<kKind, 1, kAtEdge>(row, pixel, taps, channel, Part(row.channels - channel));
  }
}

template <Kind kKind>
void slide_row(const WindowRow& row) {
  const int64_t reach = (kPixels - 1) * row.stride + (row.size - 1) * row.dilation;
  for (int64_t pixel = row.pixels.begin; pixel < row.pixels.end; pixel += kPixels) {
    const int64_t first = pixel * row.stride - row.pad;
    if (first >= 0 && first + reach < row.width && pixel + kPixels <= row.pixels.end) {
      slide_pixels<kKind, false>(row, pixel);
    } else {
      slide_pixels<kKind, true>(row, pixel);
    }
  }
}

// The usual depthwise windows, where the compiler knows which outputs each input serves, so that it is loaded once.
template <int kSize, int kStride, int kCount, bool kAtEdge>
HWY_NOINLINE void convolve_pixels(const WindowRow& row, int64_t pixel) {
  constexpr int kColumns = (kCount - 1) * kStride + kSize;
  const int64_t channels = row.channels, first = pixel * kStride - row.pad, pixels = row.pixels.end - pixel;
  const int64_t width = row.width, tap_stride = row.weights.stride;
  const float low = row.epilogue->low, high = row.epilogue->high;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const Part part(channels - channel);
    Vec accumulators[kCount];
    TREADLE_UNROLL
    for (int p = 0; p < kCount; ++p) accumulators[p] = load(row.bias + channel);
    const float* taps = row.weights.data + channel;
    for (int64_t r = 0; r < row.rows; ++r) {
      Vec weights[kSize];
      TREADLE_UNROLL
      for (int k = 0; k < kSize; ++k, taps += tap_stride) weights[k] = load(taps);
      const float* x = opaque(row.x[r] + first * channels + channel);
      TREADLE_UNROLL
      for (int column = 0; column < kColumns; ++column, x = opaque(x + channels)) {
        if (kAtEdge && static_cast<uint64_t>(first + column) >= static_cast<uint64_t>(width)) continue;
        const Vec value = part.load(x);
        TREADLE_UNROLL
        for (int p = 0; p < kCount; ++p) {
          const int k = column - p * kStride;
          if (k >= 0 && k < kSize) accumulators[p] = hn::MulAdd(value, weights[k], accumulators[p]);
        }
      }
    }
    float* y = row.y + pixel * channels + channel;
    TREADLE_UNROLL
    for (int p = 0; p < kCount; ++p, y = opaque(y + channels)) {
      if (!kAtEdge || p < pixels) part.store(clamp(accumulators[p], low, high), y);
    }
  }
}

template <int kSize, int kStride>
void convolve_row(const WindowRow& row) {
  constexpr int kMany = 2 * kPixels;
  for (int64_t pixel = row.pixels.begin; pixel < row.pixels.end; pixel += kMany) {
    const int64_t first = pixel * kStride - row.pad, left = row.pixels.end - pixel;
    if (left <= kPixels) {
      convolve_pixels<kSize, kStride, kPixels, true>(row, pixel);
    } else if (first >= 0 && first + (kMany - 1) * kStride + kSize <= row.width && left >= kMany) {
      convolve_pixels<kSize, kStride, kMany, false>(row, pixel);
    } else {
      convolve_pixels<kSize, kStride, kMany, true>(row, pixel);
    }
  }
}

void convolve(const WindowRow& row) {
  const bool is_plain = row.dilation == 1 && row.stride <= 2 && row.residual == nullptr;
  if (is_plain && row.size == 3) return row.stride == 1 ? convolve_row<3, 1>(row) : convolve_row<3, 2>(row);
  if (is_plain && row.size == 5) return row.stride == 1 ? convolve_row<5, 1>(row) : convolve_row<5, 2>(row);
  slide_row<Kind::weighted>(row);
}

void slide(const WindowRow& row) {
  switch (row.kind) {
    case Kind::weighted: convolve(row); break;
    case Kind::sum: slide_row<Kind::sum>(row); break;
    case Kind::max: slide_row<Kind::max>(row); break;
  }
  finish(row.epilogue, {row.y + row.pixels.begin * row.channels}, 1, row.pixels.size() * row.channels);
}

}  // namespace

void add_window(Routines& routines) { routines.slide = slide; }

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
