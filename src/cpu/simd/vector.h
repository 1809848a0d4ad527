#pragma once

#include <hwy/highway.h>

#include <cstring>

#include "cpu/routines.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define TREADLE_UNROLL _Pragma("GCC unroll 20")
// For lambdas, which do not inherit the instruction set.
#define TREADLE_VECTOR_LAMBDA __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace treadle::core::cpu::TREADLE_ISA {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
using Vec = hn::Vec<hn::ScalableTag<float>>;
inline constexpr int kLanes = hn::MaxLanes(kFloats);
// How many vectors wide a register tile is; these two targets have 32 registers, and the others 16.
inline constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
inline constexpr int kPanel = kTileVectors * kLanes;

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec zero() { return hn::Zero(kFloats); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, kFloats, to); }

// Hides where a pointer comes from. The compiler would otherwise work out every address of an unrolled walk ahead of
// the loop around it, and then spill them.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// These pass on a NaN in x.
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR
HWY_INLINE Vec at_least(Vec x, Vec low) { return hn::Max(low, x); }
HWY_INLINE Vec at_most(Vec x, Vec high) { return hn::Min(high, x); }
#else
HWY_INLINE Vec at_least(Vec x, Vec low) { return hn::IfThenElse(x < low, low, x); }
HWY_INLINE Vec at_most(Vec x, Vec high) { return hn::IfThenElse(x > high, high, x); }
#endif
HWY_INLINE Vec clamp(Vec x, float low, float high) { return at_most(at_least(x, splat(low)), splat(high)); }
// These pass on a NaN in either.
HWY_INLINE Vec maximum(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); }
HWY_INLINE Vec minimum(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); }

// Accesses a whole vector.
struct Whole {
  static HWY_INLINE Vec load(const float* from) { return TREADLE_ISA::load(from); }
  static HWY_INLINE void store(Vec value, float* to) { TREADLE_ISA::store(value, to); }
  static HWY_INLINE Vec or_else(Vec value, Vec /*rest*/) { return value; }
};

// Accesses the first lanes of a vector, and touches no memory beyond them. The others load as zero.
class Part {
 public:
  explicit HWY_INLINE Part(int64_t count) : count_(HWY_MIN(count, kLanes)), mask_(hn::FirstN(kFloats, count_)) {}

  HWY_INLINE Vec load(const float* from) const {
    if constexpr (kHasMaskedAccess) return hn::MaskedLoad(mask_, kFloats, from);
    if (is_whole()) return Whole::load(from);
    float lanes[kLanes] = {};
    std::memcpy(lanes, from, count_ * sizeof(float));
    return Whole::load(lanes);
  }
  HWY_INLINE void store(Vec value, float* to) const {
    if (is_whole()) return Whole::store(value, to);  // a later load cannot be forwarded from a masked store
    if constexpr (kHasMaskedAccess) return hn::BlendedStore(value, mask_, kFloats, to);
    float lanes[kLanes];
    Whole::store(value, lanes);
    std::memcpy(to, lanes, count_ * sizeof(float));
  }
  // `value` in its lanes and `rest` in the others.
  HWY_INLINE Vec or_else(Vec value, Vec rest) const { return hn::IfThenElse(mask_, value, rest); }

 private:
  static constexpr bool kHasMaskedAccess = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

  HWY_INLINE bool is_whole() const { return kLanes == 1 || count_ == kLanes; }

  int64_t count_;
  hn::Mask<hn::ScalableTag<float>> mask_;
};

// body(index, access) for each vector of `count` floats.
template <class Body>
HWY_INLINE void for_vectors(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(index, Whole{});
  if (kLanes > 1 && index < count) body(index, Part(count - index));
}

// Each file of this folder fills in its own routines.
void add_gemm(Routines& routines);
void add_window(Routines& routines);
void add_winograd(Routines& routines);
void add_cell(Routines& routines);
void add_pointwise(Routines& routines);
void add_rows(Routines& routines);

void apply_unary(const Activation& activation, In x, Out y, int64_t rows, int64_t columns);

// What is left of an epilogue once its bounds are applied.
HWY_INLINE void finish(const Epilogue* epilogue, Out y, int64_t rows, int64_t columns) {
  if (epilogue != nullptr && epilogue->follows) apply_unary(epilogue->rest, y, y, rows, columns);
}

}  // namespace treadle::core::cpu::TREADLE_ISA
HWY_AFTER_NAMESPACE();
