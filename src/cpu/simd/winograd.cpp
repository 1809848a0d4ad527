#include "cpu/simd/vector.h"

// F(2x2, 3x3) and F(4x4, 3x3) on channels-last data, a vector of channels at a time. The positions of a transform
// are in the order of its points: 0, then +1 and -1 or else +near, -near, +far and -far, then infinity.
HWY_BEFORE_NAMESPACE();
namespace treadle::cpu::TREADLE_ISA {
namespace {

constexpr float kNear = kWinogradNear, kFar = kWinogradFar;

// Each position weighs the inputs by the coefficients of the polynomial whose roots are the other finite points.
HWY_INLINE void transform_input(Vec (&d)[4]) {
  const Vec d1 = d[1], d2 = d[2];
  d[0] = d2 - d[0];
  d[1] = d2 + d1;
  d[2] = d2 - d1;
  d[3] = d[3] - d1;
}

HWY_INLINE void transform_input(Vec (&d)[6]) {
  const Vec near2 = splat(kNear * kNear), far2 = splat(kFar * kFar);
  const Vec near_even = hn::NegMulAdd(far2, d[2], d[4]), near_odd = hn::NegMulAdd(far2, d[1], d[3]);
  const Vec far_even = hn::NegMulAdd(near2, d[2], d[4]), far_odd = hn::NegMulAdd(near2, d[1], d[3]);
  d[0] = hn::NegMulAdd(near2, hn::NegMulAdd(far2, d[0], d[2]), near_even);
  d[5] = hn::NegMulAdd(near2, near_odd, hn::NegMulAdd(far2, d[3], d[5]));
  d[1] = hn::MulAdd(splat(kNear), near_odd, near_even);
  d[2] = hn::NegMulAdd(splat(kNear), near_odd, near_even);
  d[3] = hn::MulAdd(splat(kFar), far_odd, far_even);
  d[4] = hn::NegMulAdd(splat(kFar), far_odd, far_even);
}

// Output i weighs each position by its point to the power i. The results replace the first elements.
HWY_INLINE void transform_output(Vec (&m)[4]) {
  m[0] = m[0] + m[1] + m[2];
  m[1] = m[1] - m[2] + m[3];
}

HWY_INLINE void transform_output(Vec (&m)[6]) {
  const Vec near_sum = m[1] + m[2], near_difference = m[1] - m[2];
  const Vec far_sum = m[3] + m[4], far_difference = m[3] - m[4];
  m[0] = m[0] + near_sum + far_sum;
  m[1] = hn::MulAdd(splat(kNear), near_difference, splat(kFar) * far_difference);
  m[2] = hn::MulAdd(splat(kNear * kNear), near_sum, splat(kFar * kFar) * far_sum);
  m[3] = hn::MulAdd(splat(kNear * kNear * kNear), near_difference,
                    hn::MulAdd(splat(kFar * kFar * kFar), far_difference, m[5]));
}

template <int kSize>
void transform_patch(const float* const* patch, int64_t channels, Out to) {
  constexpr int kSpan = kSize + 2;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const Part part(channels - channel);
    Vec half[kSpan][kSpan];
    TREADLE_UNROLL
    for (int i = 0; i < kSpan; ++i) {
      TREADLE_UNROLL
      for (int j = 0; j < kSpan; ++j) half[i][j] = part.load(patch[i * kSpan + j] + channel);
      transform_input(half[i]);
    }
    TREADLE_UNROLL
    for (int j = 0; j < kSpan; ++j) {
      Vec column[kSpan];
      TREADLE_UNROLL
      for (int i = 0; i < kSpan; ++i) column[i] = half[i][j];
      transform_input(column);
      TREADLE_UNROLL
      for (int i = 0; i < kSpan; ++i) store(column[i], to[i * kSpan + j] + channel);
    }
  }
}

// Writes one row of a tile's pixels, or of its pooled pixels.
template <int kSize>
HWY_INLINE void write_row(const WinogradTile& tile, int row, int64_t channel, Part part, const Vec (&sums)[kSize + 2]) {
  const Vec bias = load(tile.bias + channel);
  TREADLE_UNROLL
  for (int j = 0; j < kSize; ++j) {
    if (j >= tile.columns) break;
    const int64_t at = j * tile.pixel_stride + channel;
    Vec value = (tile.pool_columns == 2 ? maximum(sums[2 * j % kSize], sums[(2 * j + 1) % kSize]) : sums[j]) + bias;
    if (tile.residual.data != nullptr) value += part.load(tile.residual[row] + at);
    part.store(clamp(value, tile.epilogue->low, tile.epilogue->high), tile.y[row] + at);
  }
}

template <int kSize>
void transform_products(const WinogradTile& tile) {
  constexpr int kSpan = kSize + 2;
  for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
    const Part part(tile.channels - channel);
    Vec half[kSize][kSpan];
    TREADLE_UNROLL
    for (int j = 0; j < kSpan; ++j) {
      Vec column[kSpan];
      TREADLE_UNROLL
      for (int i = 0; i < kSpan; ++i) column[i] = part.load(tile.products[i * kSpan + j] + channel);
      transform_output(column);
      TREADLE_UNROLL
      for (int i = 0; i < kSize; ++i) half[i][j] = column[i];
    }
    TREADLE_UNROLL
    for (int i = 0; i < kSize; ++i) {
      transform_output(half[i]);
      if (tile.pool_rows == 2) {
        if (i % 2 == 0) continue;
        TREADLE_UNROLL
        for (int j = 0; j < kSize; ++j) half[i][j] = maximum(half[i][j], half[i & ~1][j]);
      }
      const int row = tile.pool_rows == 2 ? i / 2 : i;
      if (row < tile.rows) write_row<kSize>(tile, row, channel, part, half[i]);
    }
  }
  if (!tile.epilogue->follows) return;
  for (int row = 0; row < tile.rows; ++row) {
    finish(tile.epilogue, {tile.y[row], tile.pixel_stride}, tile.columns, tile.channels);
  }
}

void winograd_input(int size, const float* const* patch, int64_t channels, Out to) {
  size == 4 ? transform_patch<4>(patch, channels, to) : transform_patch<2>(patch, channels, to);
}

void winograd_output(int size, const WinogradTile& tile) {
  size == 4 ? transform_products<4>(tile) : transform_products<2>(tile);
}

}  // namespace

void add_winograd(Routines& routines) {
  routines.winograd_input = winograd_input;
  routines.winograd_output = winograd_output;
}

}  // namespace treadle::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
