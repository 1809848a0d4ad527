#pragma once

#include "cuda/device/types.cuh"

// Kernels that give each thread one position in an index space. Sizes and strides are arguments, so one compiled
// kernel serves every shape and rank.
namespace treadle::core::cuda {

inline constexpr int kMaxAxes = 12;
inline constexpr int kWalkThreads = 256;

// A row-major index space of at least one axis.
struct Walk {
  uint32_t count;
  int rank;
  Divisor sizes[kMaxAxes];
};

// Where each position of a Walk lies in a tensor, in elements.
struct Strided {
  char* data;
  int32_t offset;
  int32_t strides[kMaxAxes];
};

#ifdef __CUDACC_RTC__

template <int N>
struct Offsets {
  int32_t at[N];
};

template <int N>
__forceinline__ Offsets<N> locate(const Walk& walk, uint32_t position, const Strided* tensors) {
  Offsets<N> offsets;
#pragma unroll
  for (int i = 0; i < N; ++i) offsets.at[i] = tensors[i].offset;
#pragma unroll 1
  for (int axis = walk.rank - 1; axis >= 0; --axis) {
    const uint32_t coordinate = axis > 0 ? walk.sizes[axis].peel(position) : position;
#pragma unroll
    for (int i = 0; i < N; ++i) offsets.at[i] += coordinate * tensors[i].strides[axis];
  }
  return offsets;
}

__forceinline__ int32_t locate(const Walk& walk, uint32_t position, const Strided& tensor) {
  return locate<1>(walk, position, &tensor).at[0];
}

__forceinline__ uint32_t thread_position() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Calls `action` with a zero of a type of this many bytes, so that data is moved whatever its dtype.
template <class Action>
__forceinline__ void with_unit(int bytes, Action action) {
  switch (bytes) {
    case 1: return action(uint8_t{});
    case 2: return action(uint16_t{});
    case 4: return action(uint32_t{});
    case 8: return action(uint64_t{});
    default: return action(uint4{});
  }
}

// Copies zeros if `from` is null.
__forceinline__ void move_unit(char* to, const char* from, int bytes) {
  with_unit(bytes, [&]<class Unit>(Unit zero) {
    *reinterpret_cast<Unit*>(to) = from ? *reinterpret_cast<const Unit*>(from) : zero;
  });
}

#endif

}  // namespace treadle::core::cuda
