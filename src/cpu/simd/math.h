#pragma once

#include <cmath>
#include <numbers>

#include "cpu/simd/vector.h"

// Transcendental functions, accurate to about 1e-6 of their value unless said. All pass NaN on.
HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {

inline constexpr hn::RebindToSigned<hn::ScalableTag<float>> kInts;

// first + x * (second + x * ...)
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

// exp(factor * x) = 2^n * 2^fraction. Holding half the power lets n reach 128, and makes it zero at n = -126.
struct Exponential {
  // (2^f - 1) / f, interpolated at the Chebyshev points of [-0.5, 0.5].
  static constexpr float kSlope[] = {0.693147181F, 0.24022349F, 0.0555038101F, 0.00966636852F, 0.00133813025F};

  Vec half_power, fraction;

  HWY_INLINE Exponential(Vec x, float factor) {
    // Adding this rounds to an integer, and leaves the biased exponent of 2^(n - 1) in the low bits.
    const Vec shifter = splat(0x1.8p23F + 126), scale = splat(factor * std::numbers::log2e_v<float>);
    const Vec shifted = hn::MulAdd(x, scale, shifter);
    half_power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
#if HWY_TARGET == HWY_SCALAR  // whose MulSub would round the product
    fraction = splat(static_cast<float>(double{x.raw} * scale.raw - (shifted - shifter).raw));
#else
    fraction = hn::MulSub(x, scale, shifted - shifter);
#endif
  }

  // 2 * 2^fraction, with `first` in place of its constant term, which is 2.
  HWY_INLINE Vec rest(float first) const {
    return polynomial(fraction, first, 2 * kSlope[0], 2 * kSlope[1], 2 * kSlope[2], 2 * kSlope[3], 2 * kSlope[4]);
  }
};

// Zero below -87, where the result would soon be denormal.
HWY_INLINE Vec exp(Vec x) {
  const Exponential e(clamp(x, -87.4F, 89), 1);
  return e.half_power * e.rest(2);
}

// With the subnormal results too, for whatever takes their logarithm or their ratio.
HWY_INLINE Vec gradual_exp(Vec x) {
  constexpr float kShift = 20;
  constexpr float kUnshift = 2.06115362e-9F;  // exp(-kShift)
  const auto is_subnormal = hn::And(x<splat(-80), x> splat(-104));
  if (hn::AllFalse(kFloats, is_subnormal)) return exp(x);
  return hn::IfThenElse(is_subnormal, exp(x + splat(kShift)) * splat(kUnshift), exp(x));
}

// exp(factor * x) - 1, with factor * x clamped to [-20, 20].
HWY_INLINE Vec bounded_expm1(Vec x, float factor = 1) {
  const Exponential e(clamp(x, -20 / factor, 20 / factor), factor);
  return hn::MulAdd(e.half_power, e.rest(0), e.half_power + e.half_power - splat(1));
}

HWY_INLINE Vec sigmoid(Vec x) {
  const Exponential e(clamp(x, -89, 87.4F), -1);
  return splat(1) / hn::MulAdd(e.half_power, e.rest(2), splat(1));
}

HWY_INLINE Vec hard_sigmoid(Vec x, float slope, float offset) {
  return clamp(hn::MulAdd(x, splat(slope), splat(offset)), 0, 1);
}

HWY_INLINE Vec tanh(Vec x) {
  const Vec e = bounded_expm1(x, 2);
  return e / (e + splat(2));
}

// For u in [-0.5, 1], by the series of 2 * atanh(u / (2 + u)).
HWY_INLINE Vec small_log1p(Vec u) {
  const Vec s = u / (u + splat(2));
  return s * polynomial(s * s, 2.F, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9, 2.F / 11, 2.F / 13);
}

HWY_INLINE Vec log(Vec x) {
  const auto denormal = x < splat(std::numeric_limits<float>::min());
  const auto bits = hn::BitCast(kInts, hn::Abs(hn::IfThenElse(denormal, x * splat(0x1p23F), x)));
  // Splits off the power of two that leaves a factor in [0.75, 1.5).
  const auto n = hn::ShiftRight<23>(bits - hn::BitCast(kInts, splat(0.75F)));
  const Vec factor = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(n));
  const Vec power = hn::ConvertTo(kFloats, n) - hn::IfThenElseZero(denormal, splat(23));
  const Vec result = hn::MulAdd(power, splat(std::numbers::ln2_v<float>), small_log1p(factor - splat(1)));
  const Vec outside = hn::IfThenElse(x == zero(), hn::Neg(hn::Inf(kFloats)), hn::NaN(kFloats));
  return hn::IfThenElse(x > zero(), hn::IfThenElse(hn::IsFinite(x), result, x), outside);
}

HWY_INLINE Vec softplus(Vec x) { return at_least(x, zero()) + small_log1p(exp(hn::Neg(hn::Abs(x)))); }

// sin(x), or with kCosine cos(x). It needs a fused multiply-add.
template <bool kCosine>
HWY_INLINE Vec sine(Vec x) {
  if (!hn::AllTrue(kFloats, hn::Abs(x) < splat(1e5F))) {  // three floats no longer hold enough of pi
    float lanes[kLanes];
    store(x, lanes);
    for (float& lane : lanes) lane = kCosine ? std::cos(lane) : std::sin(lane);
    return load(lanes);
  }
  const Vec half = splat(kCosine ? 0.5F : 0), n = hn::Round(hn::MulAdd(x, splat(std::numbers::inv_pi_v<float>), half));
  for (const float part_of_pi : {0x1.921fb6p1F, -0x1.777a5cp-24F, -0x1.ee59dap-49F})
    x = hn::NegMulAdd(n - half, splat(part_of_pi), x);
  const Vec odd = hn::BitCast(kFloats, hn::ShiftLeft<31>(hn::ConvertTo(kInts, n)));
  return hn::Xor(x, odd) * polynomial(x * x, 1.F, -1.F / 6, 1.F / 120, -1.F / 5040, 1.F / 362880, -1.F / 39916800);
}

// erfc(|x|), within 3e-7: Abramowitz and Stegun's formula 7.1.26.
HWY_INLINE Vec erfc_of_magnitude(Vec x) {
  const Vec t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1));
  return t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F) *
         exp(hn::Neg(x * x));
}

HWY_INLINE Vec erf(Vec x) {
  // Near zero the subtraction would cancel, so Taylor's series takes over.
  const Vec series = splat(2 * std::numbers::inv_sqrtpi_v<float>) * x *
                     polynomial(x * x, 1.F, -1.F / 3, 1.F / 10, -1.F / 42, 1.F / 216, -1.F / 1320);
  return hn::IfThenElse(hn::Abs(x) < splat(0.5F), series, hn::CopySign(splat(1) - erfc_of_magnitude(x), x));
}

HWY_INLINE Vec gelu(Vec x) {
  const Vec tail = splat(0.5F) * erfc_of_magnitude(x * splat(std::numbers::sqrt2_v<float> / 2));
  return x * hn::IfThenElse(x < zero(), tail, splat(1) - tail);
}

HWY_INLINE Vec gelu_tanh(Vec x) {
  constexpr float kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * polynomial(x * x, kScale, kScale * 0.044715F));
}

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
