#pragma once

#include "cuda/device/types.cuh"

// Storage only: arithmetic is done in float.
struct half {
  uint16_t bits;
};
struct bfloat {
  uint16_t bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kIsNarrow = kSame<T, half> || kSame<T, bfloat>;
template <class T>
constexpr bool kIsReal = kSame<T, float> || kSame<T, double>;

// For integers.
template <class T>
constexpr bool kIsSigned = static_cast<T>(-1) < static_cast<T>(1);
template <class T>
constexpr T kHighest = static_cast<T>(~uint64_t{0} >> (64 - 8 * sizeof(T) + kIsSigned<T>));
template <class T>
constexpr T kLowest = kIsSigned<T> ? static_cast<T>(-kHighest<T> - 1) : T{0};

__forceinline__ float infinity() { return __int_as_float(0x7f800000); }
__forceinline__ float not_a_number() { return __int_as_float(0x7fc00000); }

// The value in the type that arithmetic is done in.
template <class T>
__forceinline__ T widen(T x) {
  return x;
}
__forceinline__ float widen(half x) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}
__forceinline__ float widen(bfloat x) { return __uint_as_float(uint32_t{x.bits} << 16); }

template <class T>
using Wide = decltype(widen(T{}));

// Two floats rounded to T, which is half or bfloat, in the low and high halves of a word.
template <class T>
__forceinline__ uint32_t pack_pair(float low, float high) {
  uint32_t word;
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
#else
  const auto round = [](float x) -> uint32_t {
    if constexpr (kSame<T, half>) {
      uint16_t bits;
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
      return bits;
    } else {
      const uint32_t bits = __float_as_uint(x);
      return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
  };
  word = round(low) | round(high) << 16;
#endif
  return word;
}

template <class T>
__forceinline__ float2 unpack_pair(uint32_t word) {
  return {widen(T{static_cast<uint16_t>(word)}), widen(T{static_cast<uint16_t>(word >> 16)})};
}

// As the op Cast: floats round to nearest; a float to an integer truncates and saturates, NaN giving 0; integers wrap.
template <class To, class From>
__forceinline__ To convert(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kIsNarrow<From>) {
    return convert<To>(widen(x));
  } else if constexpr (kIsNarrow<To>) {
    return {static_cast<uint16_t>(pack_pair<To>(static_cast<float>(x), 0))};
  } else if constexpr (kIsReal<From> && !kIsReal<To> && !kSame<To, bool>) {
    if (x != x) return 0;
    if (x >= static_cast<From>(kHighest<To>)) return kHighest<To>;
    return x <= static_cast<From>(kLowest<To>) ? kLowest<To> : static_cast<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

// N elements, a power of two, that move in accesses of up to 16 bytes and are aligned for that.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};

// Both convert, and need memory that is aligned as a Pack<T, N>.
template <int N, class T, class Value>
__forceinline__ void load_pack(const T* from, Value* values) {
  const Pack<T, N> pack = *reinterpret_cast<const Pack<T, N>*>(from);
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = convert<Value>(pack.at[i]);
}

template <int N, class T, class Value>
__forceinline__ void store_pack(T* to, const Value* values) {
  if constexpr (kIsNarrow<T> && kSame<Value, float> && N > 1) {
    Pack<uint32_t, N / 2> pack;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) pack.at[i] = pack_pair<T>(values[2 * i], values[2 * i + 1]);
    *reinterpret_cast<Pack<uint32_t, N / 2>*>(to) = pack;
  } else {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < N; ++i) pack.at[i] = convert<T>(values[i]);
    *reinterpret_cast<Pack<T, N>*>(to) = pack;
  }
}
