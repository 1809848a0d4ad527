#pragma once

#include "cuda/device/types.cuh"

namespace treadle::core::cuda {

// Of a tensor of bytes: a real number is (byte - zero_point) * scale.
struct ByteScale {
  float scale = 1, inverse = 1, zero_point = 0;
};

#ifdef __CUDACC_RTC__

// Adding this rounds a small number to an integer, ties to even, and leaves that in the last bits. It spares the slow
// conversion instructions.
constexpr float kRoundingBias = 0x1.8p23F;

__forceinline__ float rint_small(float x) { return __fadd_rn(__fadd_rn(x, kRoundingBias), -kRoundingBias); }

// Saturates two whole numbers, and shifts them into `word` from the right. From sm_86 on that is one instruction.
template <class Byte>
__forceinline__ void push_bytes(uint32_t& word, float first, float second) {
  const int low = __float2int_rn(first), high = __float2int_rn(second);
  if constexpr (kSame<Byte, uint8_t>) {
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
  } else {
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(word) : "r"(high), "r"(low));
  }
}

template <class Byte, int N>
__forceinline__ Pack<Byte, N> quantize_integers(const float (&values)[N], const ByteScale& to) {
  // The zero point comes after the rounding, since an odd one would turn the ties.
  const auto level = [&](int i) {
    return __fadd_rn(fmaf(values[i], to.inverse, kRoundingBias), to.zero_point - kRoundingBias);
  };
  if constexpr (N % 4 == 0) {
    Pack<uint32_t, N / 4> words = {};
#pragma unroll
    for (int i = N - 2; i >= 0; i -= 2) push_bytes<Byte>(words.at[i / 4], level(i), level(i + 1));
    return __builtin_bit_cast(Pack<Byte, N>, words);
  } else {
    Pack<Byte, N> pack;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      uint32_t word = 0;
      push_bytes<Byte>(word, level(i), 0);
      pack.at[i] = static_cast<Byte>(word);
    }
    return pack;
  }
}

// The byte becomes the last bits of a float, which spares a slow conversion.
template <class Byte, int N>
__forceinline__ float dequantize_integer(const Pack<Byte, N>& pack, int i, const ByteScale& from) {
  constexpr uint32_t kFlip = kSame<Byte, uint8_t> ? 0 : 0x80808080;
  uint32_t word = static_cast<uint8_t>(pack.at[i]);
  if constexpr (N % 4 == 0) word = __builtin_bit_cast(Pack<uint32_t, N / 4>, pack).at[i / 4];
  const float shifted = __uint_as_float(__byte_perm(word ^ kFlip, 0x4b000000, 0x7440 + (N % 4 == 0 ? i % 4 : 0)));
  return __fadd_rn(shifted, kLowest<Byte> - 0x1p23F - from.zero_point) * from.scale;
}

#if __CUDA_ARCH__ >= 890

template <int N>
__forceinline__ Pack<uint8_t, N> quantize_fp8(const float (&values)[N], const ByteScale& to) {
  Pack<uint16_t, (N + 1) / 2> pairs;
#pragma unroll
  for (int i = 0; i < N; i += 2) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;"
        : "=h"(pairs.at[i / 2])
        : "f"(values[N > 1 ? i + 1 : i] * to.inverse), "f"(values[i] * to.inverse));
  }
  if constexpr (N == 1) {
    return {static_cast<uint8_t>(pairs.at[0])};
  } else {
    return __builtin_bit_cast(Pack<uint8_t, N>, pairs);
  }
}

template <int N>
__forceinline__ float dequantize_fp8(const Pack<uint8_t, N>& pack, int i, const ByteScale& from) {
  uint16_t pair = pack.at[i];
  if constexpr (N % 2 == 0) pair = __builtin_bit_cast(Pack<uint16_t, N / 2>, pack).at[i / 2];
  uint32_t halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
  return (N % 2 == 0 && i % 2 == 1 ? unpack_pair<half>(halves).y : unpack_pair<half>(halves).x) * from.scale;
}

#endif
#endif

}  // namespace treadle::core::cuda
