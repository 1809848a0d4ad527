#pragma once

#include "cpu/simd/math.h"

// What the two forms of attention share.
HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {

inline constexpr float kHidden = -std::numeric_limits<float>::infinity();
// The running maximum starts here and not at minus infinity, so that a block of hidden keys weighs 0 and not NaN.
inline constexpr float kLowestScore = std::numeric_limits<float>::lowest();

// exp(score - largest), for a score that is no larger.
HWY_INLINE Vec weight(Vec score, Vec largest) {
  const Exponential e(at_least(score - largest, splat(-87.4F)), 1);
  return e.half_power * e.rest(2);
}

HWY_INLINE Vec masked(Vec score, Vec flag) { return hn::IfThenElse(flag == zero(), splat(kHidden), score); }

HWY_INLINE void cap_scores(float* scores, int64_t count, float cap) {
  for_vectors(count, [&](int64_t i, auto access) TREADLE_VECTOR_LAMBDA {
    access.store(splat(cap) * tanh(access.load(scores + i) / splat(cap)), scores + i);
  });
}

// Strided floats or bools, as consecutive floats.
template <class T>
HWY_INLINE void read_row(const T* from, int64_t stride, int64_t count, float* to) {
  int64_t i = 0;
  if constexpr (std::is_same_v<T, uint8_t>) {
    for (; stride == 1 && i + kLanes <= count; i += kLanes) {
      const auto bytes = hn::LoadU(hn::Rebind<uint8_t, hn::ScalableTag<float>>(), from + i);
      store(hn::ConvertTo(kFloats, hn::PromoteTo(kInts, bytes)), to + i);
    }
  }
  for (; i < count; ++i) to[i] = static_cast<float>(from[i * stride]);
}

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
