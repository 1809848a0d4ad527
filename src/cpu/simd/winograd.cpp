#include "cpu/simd/vector.h"

// F(2x2, 3x3) and F(4x4, 3x3) on channels-last data, a vector of channels at a time. The positions of a transform
// are in the order of its points: 0, then +1 and -1 or else +near, -near, +far and -far, then infinity.
HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {
namespace {

// These lose less precision than the usual 1 and 2.
constexpr float kNear = 0.625F, kFar = 1.5F, kNear2 = kNear * kNear, kFar2 = kFar * kFar;

// Each position weighs the inputs by the coefficients of the polynomial whose roots are the other finite points.
HWY_INLINE void transform_input(Vec (&d)[4]) {
  const Vec d1 = d[1], d2 = d[2];
  d[0] = d2 - d[0];
  d[1] = d2 + d1;
  d[2] = d2 - d1;
  d[3] = d[3] - d1;
}

HWY_INLINE void transform_input(Vec (&d)[6]) {
  const Vec near2 = splat(kNear2), far2 = splat(kFar2);
  const Vec near_even = hn::NegMulAdd(far2, d[2], d[4]), near_odd = hn::NegMulAdd(far2, d[1], d[3]);
  const Vec far_even = hn::NegMulAdd(near2, d[2], d[4]), far_odd = hn::NegMulAdd(near2, d[1], d[3]);
  d[0] = hn::NegMulAdd(near2, hn::NegMulAdd(far2, d[0], d[2]), near_even);
  d[5] = hn::NegMulAdd(near2, near_odd, hn::NegMulAdd(far2, d[3], d[5]));
  d[1] = hn::MulAdd(splat(kNear), near_odd, near_even);
  d[2] = hn::NegMulAdd(splat(kNear), near_odd, near_even);
  d[3] = hn::MulAdd(splat(kFar), far_odd, far_even);
  d[4] = hn::NegMulAdd(splat(kFar), far_odd, far_even);
}

// Each position evaluates the filter, as a polynomial, at its point.
HWY_INLINE void transform_filter(Vec g0, Vec g1, Vec g2, Vec (&u)[4]) {
  u[0] = g0;
  u[1] = g0 + g2 + g1;
  u[2] = g0 + g2 - g1;
  u[3] = g2;
}

HWY_INLINE void transform_filter(Vec g0, Vec g1, Vec g2, Vec (&u)[6]) {
  const Vec near_even = hn::MulAdd(splat(kNear2), g2, g0), far_even = hn::MulAdd(splat(kFar2), g2, g0);
  u[0] = g0;
  u[1] = hn::MulAdd(splat(kNear), g1, near_even);
  u[2] = hn::NegMulAdd(splat(kNear), g1, near_even);
  u[3] = hn::MulAdd(splat(kFar), g1, far_even);
  u[4] = hn::NegMulAdd(splat(kFar), g1, far_even);
  u[5] = g2;
}

// Output i weighs each position by its point to the power i, over the product of that point's distances to the
// others. The results replace the first elements.
HWY_INLINE void transform_output(Vec (&m)[4]) {
  m[0] = hn::MulSub(splat(0.5F), m[1] + m[2], m[0]);
  m[1] = hn::MulAdd(splat(0.5F), m[1] - m[2], m[3]);
}

HWY_INLINE void transform_output(Vec (&m)[6]) {
  constexpr float kAtNear = 1 / (2 * kNear2 * (kNear2 - kFar2)), kAtFar = 1 / (2 * kFar2 * (kFar2 - kNear2));
  const Vec near_sum = (m[1] + m[2]) * splat(kAtNear), near_difference = (m[1] - m[2]) * splat(kAtNear * kNear);
  const Vec far_sum = (m[3] + m[4]) * splat(kAtFar), far_difference = (m[3] - m[4]) * splat(kAtFar * kFar);
  m[0] = hn::MulAdd(m[0], splat(1 / (kNear2 * kFar2)), near_sum + far_sum);
  m[1] = near_difference + far_difference;
  m[2] = hn::MulAdd(splat(kNear2), near_sum, splat(kFar2) * far_sum);
  m[3] = hn::MulAdd(splat(kNear2), near_difference, hn::MulAdd(splat(kFar2), far_difference, m[5]));
}

template <int kSize>
void transform_filters(const float* taps, int64_t channels, int64_t width, Out to) {
  constexpr int kSpan = kSize + 2;
  for (int64_t channel = 0; channel < channels; ++channel, taps += 9 * width) {
    for (int64_t column = 0; column < width; column += kLanes) {
      const In g{taps + column, width};
      Vec half[3][kSpan];
      TREADLE_UNROLL
      for (int j = 0; j < 3; ++j) transform_filter(load(g[j]), load(g[3 + j]), load(g[6 + j]), half[j]);
      float* next = to.data + channel * width + column;
      TREADLE_UNROLL
      for (int i = 0; i < kSpan; ++i) {
        Vec row[kSpan];
        transform_filter(half[0][i], half[1][i], half[2][i], row);
        TREADLE_UNROLL
        for (int j = 0; j < kSpan; ++j, next += to.stride) store(row[j], next);
      }
    }
  }
}

// The positions at 0 and at infinity hold the outer taps, and two opposite points differ by the middle one.
template <int kSize, class At>
HWY_INLINE void recover_filter(const At& at, Vec (&g)[3]) {
  g[0] = at(0);
  g[1] = (at(kSize - 1) - at(kSize)) * splat(kSize == 4 ? 1 / (2 * kFar) : 0.5F);
  g[2] = at(kSize + 1);
}

template <int kSize>
void recover_taps(In transformed, int64_t count, Out taps) {
  constexpr int kSpan = kSize + 2;
  for (int64_t k = 0; k < count; k += kLanes) {
    Vec half[kSpan][3];
    for (int i = 0; i < kSpan; ++i)
      recover_filter<kSize>([&](int j) TREADLE_VECTOR_LAMBDA { return load(transformed[i * kSpan + j] + k); }, half[i]);
    for (int j = 0; j < 3; ++j) {
      Vec column[3];
      recover_filter<kSize>([&](int i) TREADLE_VECTOR_LAMBDA { return half[i][j]; }, column);
      for (int i = 0; i < 3; ++i) store(column[i], taps[i * 3 + j] + k);
    }
  }
}

// Sums of squares over a patch. Each output's window holds one of four central pixels, which therefore bound its energy
// from below.
template <int kSize>
class Energies {
 public:
  explicit HWY_INLINE Energies(const WinogradPatch& patch) : all_{zero(), zero()} {
    // Only the last of four outputs lacks the first such pixel. Beside a lone output, that one would be padding.
    const auto place = [](int outputs, int i) { return kSize == 2 || outputs == 1 ? 1 : outputs == 4 ? 2 + i : 2; };
    TREADLE_UNROLL
    for (int i = 0; i < 4; ++i) {
      pixels_[i] = patch.pixels[place(patch.rows, i / 2) * (kSize + 2) + place(patch.columns, i % 2)];
      central_[i] = zero();
    }
  }

  HWY_INLINE void add(int row, Vec x) { all_[row % 2] = hn::MulAdd(x, x, all_[row % 2]); }
  HWY_INLINE void add_central(const Part& part, int64_t channel) {
    TREADLE_UNROLL
    for (int i = 0; i < kCentral; ++i) {
      const Vec x = part.load(pixels_[i] + channel);
      central_[i] = hn::MulAdd(x, x, central_[i]);
    }
  }

  // False too if a pixel is infinite or NaN.
  HWY_INLINE bool are_even() const {
    float least = std::numeric_limits<float>::max() / kMaxRatio;
    TREADLE_UNROLL
    for (int i = 0; i < kCentral; ++i) least = HWY_MIN(least, hn::GetLane(hn::SumOfLanes(kFloats, central_[i])));
    return hn::GetLane(hn::SumOfLanes(kFloats, all_[0] + all_[1])) <= kMaxRatio * least;
  }

 private:
  // Every output is rounded as coarsely as the largest pixel, which may thus be about 256 times a central one.
  static constexpr float kMaxRatio = 65536;
  static constexpr int kCentral = kSize == 4 ? 4 : 1;

  const float* pixels_[4];
  Vec central_[4], all_[2];
};

template <int kSize>
bool transform_patch(const WinogradPatch& patch, Out to) {
  constexpr int kSpan = kSize + 2;
  const float* const* pixels = patch.pixels;
  const int64_t channels = patch.channels;
  Energies<kSize> energies(patch);
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const Part part(channels - channel);
    energies.add_central(part, channel);
    Vec half[kSpan][kSpan];
    TREADLE_UNROLL
    for (int i = 0; i < kSpan; ++i) {
      TREADLE_UNROLL
      for (int j = 0; j < kSpan; ++j) {
        half[i][j] = part.load(pixels[j * kSpan + i] + channel);
        energies.add(j, half[i][j]);
      }
      transform_input(half[i]);
    }
    float* next = to.data + channel;
    TREADLE_UNROLL
    for (int i = 0; i < kSpan; ++i) {
      Vec row[kSpan];
      TREADLE_UNROLL
      for (int j = 0; j < kSpan; ++j) row[j] = half[j][i];
      transform_input(row);
      TREADLE_UNROLL
      for (int j = 0; j < kSpan; ++j, next = opaque(next + to.stride)) store(row[j], next);
    }
  }
  return energies.are_even();
}

// Writes the largest of each block of kDown by kAcross accumulators, which are by column and then row.
template <int kDown, int kAcross, int kSize, int kSpan>
HWY_INLINE void write_pixels(const WinogradTile& tile, int64_t channel, Part part,
                             const Vec (&accumulators)[kSize][kSpan]) {
  const Vec bias = load(tile.bias + channel);
  const float low = tile.epilogue->low, high = tile.epilogue->high;
  const int64_t step = tile.pixel_stride;
  const int columns = tile.columns;
  const bool has_residual = kDown * kAcross == 1 && tile.residual.data != nullptr;
  TREADLE_UNROLL
  for (int i = 0; i < kSize; i += kDown) {
    if (i / kDown >= tile.rows) break;
    float* y = tile.y[i / kDown] + channel;
    TREADLE_UNROLL
    for (int j = 0; j < kSize; j += kAcross, y = opaque(y + step)) {
      if (j / kAcross >= columns) break;
      Vec value = kDown == 2 ? maximum(accumulators[j][i], accumulators[j][i + 1]) : accumulators[j][i];
      if constexpr (kAcross == 2)
        value = maximum(
            value, kDown == 2 ? maximum(accumulators[j + 1][i], accumulators[j + 1][i + 1]) : accumulators[j + 1][i]);
      if (has_residual) value += part.load(tile.residual[i] + j * step + channel);
      part.store(clamp(value + bias, low, high), y);
    }
  }
}

template <int kSize>
void transform_outputs(const WinogradTile& tile) {
  constexpr int kSpan = kSize + 2;
  for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
    const Part part(tile.channels - channel);
    Vec half[kSpan][kSpan];
    const float* next = tile.accumulators.data + channel;
    TREADLE_UNROLL
    for (int i = 0; i < kSpan; ++i) {
      TREADLE_UNROLL
      for (int j = 0; j < kSpan; ++j, next = opaque(next + tile.accumulators.stride)) half[i][j] = part.load(next);
      transform_output(half[i]);
    }
    Vec columns[kSize][kSpan];
    TREADLE_UNROLL
    for (int j = 0; j < kSize; ++j) {
      TREADLE_UNROLL
      for (int i = 0; i < kSpan; ++i) columns[j][i] = half[i][j];
      transform_output(columns[j]);
    }
    if (tile.pool_rows == 2) {
      tile.pool_columns == 2 ? write_pixels<2, 2>(tile, channel, part, columns)
                             : write_pixels<2, 1>(tile, channel, part, columns);
    } else {
      tile.pool_columns == 2 ? write_pixels<1, 2>(tile, channel, part, columns)
                             : write_pixels<1, 1>(tile, channel, part, columns);
    }
  }
  if (!tile.epilogue->follows) return;
  for (int row = 0; row < tile.rows; ++row) {
    finish(tile.epilogue, {tile.y[row], tile.pixel_stride}, tile.columns, tile.channels);
  }
}

void winograd_filters(int size, const float* taps, int64_t channels, int64_t width, Out to) {
  size == 4 ? transform_filters<4>(taps, channels, width, to) : transform_filters<2>(taps, channels, width, to);
}

void winograd_taps(int size, In transformed, int64_t count, Out taps) {
  size == 4 ? recover_taps<4>(transformed, count, taps) : recover_taps<2>(transformed, count, taps);
}

bool winograd_input(int size, const WinogradPatch& patch, Out to) {
  return size == 4 ? transform_patch<4>(patch, to) : transform_patch<2>(patch, to);
}

void winograd_output(int size, const WinogradTile& tile) {
  size == 4 ? transform_outputs<4>(tile) : transform_outputs<2>(tile);
}

}  // namespace

void add_winograd(Routines& routines) {
  routines.winograd_filters = winograd_filters;
  routines.winograd_taps = winograd_taps;
  routines.winograd_input = winograd_input;
  routines.winograd_output = winograd_output;
}

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
