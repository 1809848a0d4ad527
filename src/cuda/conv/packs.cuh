#pragma once

// Work on a thread's neighbouring channels, two at a time where they have 16 bits.
// Defines: Y, the output's type; ACTIVATE(x), unless the activation is a clamp; QUANTIZE, the function for an
// output of bytes, and with it CLAMPS, unless its saturation is the clamp.
#include "cuda/conv/args.cuh"

template <int kBytes>
struct Bits : Pack<uint32_t, kBytes / 4> {};

template <>
struct Bits<2> : Pack<uint16_t, 1> {};

template <>
struct Bits<1> : Pack<uint8_t, 1> {};

// Loads whole words: left to itself, the compiler takes 16-bit elements apart under the condition.
template <class P>
__forceinline__ P load_if(bool valid, const P* from, P otherwise = {}) {
  auto bits = __builtin_bit_cast(Bits<sizeof(P)>, otherwise);
  if (valid) bits = *reinterpret_cast<const Bits<sizeof(P)>*>(from);
  return __builtin_bit_cast(P, bits);
}

template <int N>
__forceinline__ Pack<Y, N> repeated(float value) {
  Pack<Y, N> pack;
#pragma unroll
  for (Y& element : pack.at) element = convert<Y>(value);
  return pack;
}

// The larger or the smaller of each pair of elements. NaN wins.
template <bool kLarger, int N>
__forceinline__ Pack<Y, N> extremes(Pack<Y, N> a, const Pack<Y, N>& b) {
  if constexpr (__CUDA_ARCH__ >= 800 && sizeof(a) >= 4) {
    auto x = __builtin_bit_cast(Bits<sizeof(a)>, a), y = __builtin_bit_cast(Bits<sizeof(a)>, b);
#pragma unroll
    for (int i = 0; i < sizeof(a) / 4; ++i) {
#define EXTREME(op, type) asm(op ".NaN." type " %0, %0, %1;" : "+r"(x.at[i]) : "r"(y.at[i]))
#define EXTREME_OF(T, type)                         \
  if (kSame<Y, T> && kLarger) EXTREME("max", type); \
  if (kSame<Y, T> && !kLarger) EXTREME("min", type)
      if (kSame<Y, uint8_t>) x.at[i] = kLarger ? __vmaxu4(x.at[i], y.at[i]) : __vminu4(x.at[i], y.at[i]);
      if (kSame<Y, int8_t>) x.at[i] = kLarger ? __vmaxs4(x.at[i], y.at[i]) : __vmins4(x.at[i], y.at[i]);
      EXTREME_OF(float, "f32");
      EXTREME_OF(half, "f16x2");
      EXTREME_OF(bfloat, "bf16x2");
#undef EXTREME_OF
#undef EXTREME
    }
    a = __builtin_bit_cast(Pack<Y, N>, x);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const float x = widen(a.at[i]), y = widen(b.at[i]);
      a.at[i] = convert<Y>(kLarger ? math::Max(x, y) : math::Min(x, y));
    }
  }
  return a;
}

// Rounding keeps order, so a clamp may come after it.
template <int N>
__forceinline__ Pack<Y, N> activated(float (&values)[N], const Epilogue& out) {
#ifdef ACTIVATE
#pragma unroll
  for (float& value : values) value = ACTIVATE(value);
#elif CLAMPS
#pragma unroll
  for (float& value : values) value = fminf(fmaxf(value, out.low), out.high);
#endif
#ifdef QUANTIZE
  return QUANTIZE(values, out.levels);
#else
  Pack<Y, N> pack;
  store_pack<N>(pack.at, values);
#ifndef ACTIVATE
  pack = extremes<false>(extremes<true>(pack, repeated<N>(out.low)), repeated<N>(out.high));
#endif
  return pack;
#endif
}
