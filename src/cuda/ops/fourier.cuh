#pragma once

// Stockham's FFT of LENGTH points in shared memory, a lane of the tensor to a block. Any length works: each prime
// factor makes a pass that costs as much as the factor. Defines: LENGTH; INVERSE and HALF_SPECTRUM, of the input.
#include "cuda/ops/teams.cuh"

namespace treadle::core::cuda {

struct FourierArgs {
  const float* x;
  float* y;
  Lanes from, to;  // in complex or real elements
  int from_parts, to_parts;
};

#ifdef __CUDACC_RTC__

constexpr int radix_of(int count) {
  int radix = 2;
  while (count % radix != 0) ++radix;
  return count % 4 == 0 ? 4 : radix;
}

// `from` holds transforms of kDone points each. Gives where the result is.
template <int kDone>
__forceinline__ const float2* transform(float2* from, float2* to, const float2* roots) {
  __syncthreads();
  if constexpr (kDone == LENGTH) {
    return from;
  } else {
    constexpr int kRadix = radix_of(LENGTH / kDone), kSize = kDone * kRadix;
    for (int i = threadIdx.x; i < LENGTH; i += blockDim.x) {
      const float2* terms = from + i / kSize * kDone + i % kDone;
      float2 sum = terms[0];
#pragma unroll 4
      for (int r = 1; r < kRadix; ++r) {
        const float2 term = terms[r * (LENGTH / kRadix)], root = roots[r * (i % kSize) % kSize * (LENGTH / kSize)];
        sum.x += term.x * root.x - term.y * root.y;
        sum.y += term.x * root.y + term.y * root.x;
      }
      to[i] = sum;
    }
    return transform<kSize>(to, from, roots);
  }
}

extern "C" __global__ void fourier(const __grid_constant__ FourierArgs args) {
  extern __shared__ float2 shared_points[];
  float2 *signal = shared_points, *roots = shared_points + 2 * LENGTH;
  for (int i = threadIdx.x; i < LENGTH; i += blockDim.x)
    sincospif((INVERSE ? 2.0F : -2.0F) * i / LENGTH, &roots[i].y, &roots[i].x);
  begin_kernel();
  const auto place = [](const Lanes& lanes, int i) {
    return int64_t{lanes.first(blockIdx.x)} + int64_t{i} * lanes.stride.value;
  };
  for (int i = threadIdx.x; i < LENGTH; i += blockDim.x) {
    const bool is_mirrored = HALF_SPECTRUM && 2 * i > LENGTH;
    const int given = is_mirrored ? LENGTH - i : i;
    const float* x = args.x + place(args.from, given) * args.from_parts;
    signal[i] = given < args.from.length ? float2{x[0], args.from_parts == 1 ? 0
                                                        : is_mirrored        ? -x[1]
                                                                             : x[1]}
                                         : float2{};
  }
  const float2* spectrum = transform<1>(signal, signal + LENGTH, roots);
  for (int i = threadIdx.x; i < args.to.length; i += blockDim.x) {
    float* y = args.y + place(args.to, i) * args.to_parts;
    y[0] = INVERSE ? spectrum[i].x / LENGTH : spectrum[i].x;
    if (args.to_parts == 2) y[1] = INVERSE ? spectrum[i].y / LENGTH : spectrum[i].y;
  }
}

#endif

}  // namespace treadle::core::cuda
