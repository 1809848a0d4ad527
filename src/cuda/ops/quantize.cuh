#pragma once

// Converts a tensor to or from bytes with one scale. Defines: X and Y, the types; QUANTIZE or DEQUANTIZE, a function.
#include "cuda/device/quantize.cuh"

namespace treadle::core::cuda {

inline constexpr int kConvertedAtOnce = 8;

struct ConversionArgs {
  const void* x;
  void* y;
  int64_t count;
  ByteScale levels;
};

#ifdef __CUDACC_RTC__

template <int N>
__forceinline__ void convert_run(const ConversionArgs& args, int64_t first) {
  const Pack<X, N> x = *reinterpret_cast<const Pack<X, N>*>(static_cast<const X*>(args.x) + first);
  Y* y = static_cast<Y*>(args.y) + first;
  float values[N];
#ifdef QUANTIZE
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = widen(x.at[i]) / args.levels.scale;  // exactly, for the ties
  *reinterpret_cast<Pack<Y, N>*>(y) = QUANTIZE(values, {.zero_point = args.levels.zero_point});
#else
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = DEQUANTIZE(x, i, args.levels);
  store_pack<N>(y, values);
#endif
}

extern "C" __global__ void conversion(const __grid_constant__ ConversionArgs args) {
  begin_kernel();
  const int64_t first = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * kConvertedAtOnce;
  if (first + kConvertedAtOnce <= args.count) return convert_run<kConvertedAtOnce>(args, first);
  for (int64_t i = first; i < args.count; ++i) convert_run<1>(args, i);
}

#endif

}  // namespace treadle::core::cuda
