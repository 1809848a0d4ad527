#include "cpu/simd/bytes.h"

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

constexpr int kPixels = 8;

// The usual windows, where the compiler knows which outputs each input serves, so that it is loaded and widened once.
template <int kSize, int kStride, bool kAtEdge>
HWY_NOINLINE void convolve_pixels(const DepthwiseTile& tile, int64_t pixel) {
  constexpr int kColumns = (kPixels - 1) * kStride + kSize;
  const Decoder decode(tile.levels);
  const int64_t first = pixel * kStride - tile.pad, width = tile.width, pixel_stride = tile.pixel_stride;
  const int64_t tap_stride = tile.weights.stride;
  for (int64_t next = 0; next < tile.channels; next += kLanes) {
    // The last vector overlaps the one before it.
    const int64_t channel = HWY_MIN(next, tile.channels - kLanes);
    Vec accumulators[kPixels];
    TREADLE_UNROLL
    for (int p = 0; p < kPixels; ++p) accumulators[p] = zero();
    const float* taps = tile.weights.data + channel;
    for (int64_t row = 0; row < tile.rows; ++row) {
      Vec weights[kSize];
      TREADLE_UNROLL
      for (int k = 0; k < kSize; ++k, taps += tap_stride) weights[k] = load(taps);
      const uint8_t* x = opaque(tile.x[row] + first * pixel_stride + channel);
      TREADLE_UNROLL
      for (int column = 0; column < kColumns; ++column, x = opaque(x + pixel_stride)) {
        if (kAtEdge && static_cast<uint64_t>(first + column) >= static_cast<uint64_t>(width)) continue;
        const Vec value = decode(load_bytes(x));
        TREADLE_UNROLL
        for (int p = 0; p < kPixels; ++p) {
          const int k = column - p * kStride;
          if (k >= 0 && k < kSize) accumulators[p] = hn::MulAdd(value, weights[k], accumulators[p]);
        }
      }
    }
    float* y = tile.accumulators + (pixel - tile.pixels.begin) * kMaxPanel + channel;
    TREADLE_UNROLL
    for (int p = 0; p < kPixels; ++p) store(accumulators[p], y + p * kMaxPanel);
  }
}

template <int kSize, int kStride>
void convolve_tile(const DepthwiseTile& tile) {
  for (int64_t pixel = tile.pixels.begin; pixel < tile.pixels.end; pixel += kPixels) {
    const int64_t first = pixel * kStride - tile.pad;
    const bool is_inside = first >= 0 && first + int64_t{kPixels - 1} * kStride + kSize <= tile.width;
    is_inside ? convolve_pixels<kSize, kStride, false>(tile, pixel)
              : convolve_pixels<kSize, kStride, true>(tile, pixel);
  }
}

void convolve_any(const DepthwiseTile& tile) {
  const Decoder decode(tile.levels);
  for (int64_t pixel = tile.pixels.begin; pixel < tile.pixels.end; ++pixel) {
    for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
      Vec accumulator = zero();
      for (int64_t k = 0; k < tile.size; ++k) {
        const int64_t column = pixel * tile.stride - tile.pad + k * tile.dilation;
        for (int64_t row = 0; row < tile.rows && column >= 0 && column < tile.width; ++row) {
          const Vec value =
              decode(load_bytes(tile.x[row] + column * tile.pixel_stride + channel, tile.channels - channel));
          accumulator = hn::MulAdd(value, load(tile.weights[row * tile.size + k] + channel), accumulator);
        }
      }
      store(accumulator, tile.accumulators + (pixel - tile.pixels.begin) * kMaxPanel + channel);
    }
  }
}

}  // namespace

void convolve_depthwise(const DepthwiseTile& tile) {
  const bool is_plain = kLanes > 1 && tile.dilation == 1 && tile.stride <= 2 && tile.channels >= kLanes;
  if (is_plain && tile.size == 3) return tile.stride == 1 ? convolve_tile<3, 1>(tile) : convolve_tile<3, 2>(tile);
  if (is_plain && tile.size == 5) return tile.stride == 1 ? convolve_tile<5, 1>(tile) : convolve_tile<5, 2>(tile);
  if (is_plain && tile.size == 7 && tile.stride == 1) return convolve_tile<7, 1>(tile);
  convolve_any(tile);
}

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
