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

template <class Byte, int N>
__forceinline__ Pack<Byte, N> quantize_integers(const float (&values)[N], const ByteScale& to) {
  const float low = kRoundingBias + (kLowest<Byte> - to.zero_point), high = low + 255;
  Pack<Byte, N> pack;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const float rounded = fminf(fmaxf(fmaf(values[i], to.inverse, kRoundingBias), low), high);
    pack.at[i] = static_cast<Byte>(__float_as_int(rounded + to.zero_point));
  }
  return pack;
}

template <class Byte>
__forceinline__ float dequantize_integer(Byte byte, const ByteScale& from) {
  return (static_cast<float>(int{byte}) - from.zero_point) * from.scale;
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

__forceinline__ float dequantize_fp8(uint8_t code, const ByteScale& from) {
  uint32_t halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(uint16_t{code}));
  return unpack_pair<half>(halves).x * from.scale;
}

#endif
#endif

}  // namespace treadle::core::cuda
