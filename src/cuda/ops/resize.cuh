#pragma once

// Resamples elements of type T, in arithmetic of type REAL, from tables of taps that the host has made.
#include "cuda/ops/walk.cuh"

namespace treadle::core::cuda {

struct alignas(16) Tap {
  int32_t offset;  // in the input; -1 if the output is extrapolated
  float weight;
  double exact_weight;
};

struct ResizedAxis {
  Divisor stride, size;  // in the output
  Divisor taps;          // per output element
  uint32_t first_tap;
};

struct ResizeArgs {
  Walk walk;
  Strided from;  // does not move along resized axes
  void* to;
  ResizedAxis axes[kMaxAxes];
  int axis_count;
  uint32_t combinations;  // of one tap per axis
  const Tap* taps;
  double extrapolation;
};

#ifdef __CUDACC_RTC__

using Real = REAL;

template <int V>
__forceinline__ void resample(const ResizeArgs& args) {
  begin_kernel();
  const uint32_t position = thread_position();
  if (position >= args.walk.count) return;
  const T* from = reinterpret_cast<const T*>(args.from.data) + locate(args.walk, position, args.from);
  Real sums[V] = {};
  bool is_outside = false;
  for (uint32_t combination = 0; combination < args.combinations; ++combination) {
    uint32_t rest = combination, offset = 0;
    Real weight = 1;
    for (int i = 0; i < args.axis_count; ++i) {
      const ResizedAxis& axis = args.axes[i];
      const uint32_t coordinate = axis.size.remainder(axis.stride.quotient(position * V));
      const Tap tap = args.taps[axis.first_tap + coordinate * axis.taps.value + axis.taps.peel(rest)];
      is_outside |= tap.offset < 0;
      offset += max(tap.offset, 0);
      weight *= kSame<Real, float> ? tap.weight : static_cast<Real>(tap.exact_weight);
    }
    Real values[V];
    load_pack<V>(from + offset, values);
    for (int i = 0; i < V; ++i) sums[i] += weight * values[i];
  }
  for (int i = 0; i < V; ++i) {
    if (is_outside) sums[i] = static_cast<Real>(args.extrapolation);
    if (!kIsReal<Wide<T>>) sums[i] = rint(sums[i]);
  }
  store_pack<V>(static_cast<T*>(args.to) + position * V, sums);
}

// Two axes of two taps each, with all four loads in flight at once.
extern "C" __global__ void resize_bilinear(const __grid_constant__ ResizeArgs args) {
  constexpr int V = 16 / sizeof(T);
  begin_kernel();
  const uint32_t position = thread_position();
  if (position >= args.walk.count) return;
  const T* from = reinterpret_cast<const T*>(args.from.data) + locate(args.walk, position, args.from);
  Tap taps[2][2];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const ResizedAxis& axis = args.axes[i / 2];
    taps[i / 2][i % 2] =
        args.taps[axis.first_tap + axis.size.remainder(axis.stride.quotient(position * V)) * 2 + i % 2];
  }
  Real values[4][V], sums[V] = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) load_pack<V>(from + taps[0][i % 2].offset + taps[1][i / 2].offset, values[i]);
#pragma unroll
  for (int i = 0; i < 4 * V; ++i)
    sums[i % V] += taps[0][i / V % 2].weight * taps[1][i / V / 2].weight * values[i / V][i % V];
  store_pack<V>(static_cast<T*>(args.to) + position * V, sums);
}

extern "C" __global__ void resize(const __grid_constant__ ResizeArgs args) { resample<1>(args); }
extern "C" __global__ void resize_packed(const __grid_constant__ ResizeArgs args) { resample<16 / sizeof(T)>(args); }

#endif

}  // namespace treadle::core::cuda
