#pragma once

// Every kernel starts with this file. No toolkit header is available, functions are __device__ unless marked, and
// HAS_CLUSTERS and HAS_WGMMA are 0 or 1, as in Gpu.

#include "cuda/device/math.cuh"
#include "cuda/device/numbers.cuh"
#include "cuda/device/types.cuh"

using namespace treadle::core::cuda;

// A kernel may start while the one before it still runs. So in EVERY kernel, every thread calls await_inputs() before
// it returns and before it reads or writes any global memory but constants, which it may fetch ahead. Pointers to
// anything but constants must not be __restrict__ nor go to __ldg: the compiler moves such loads above the wait.
__forceinline__ void await_inputs() {
#if HAS_CLUSTERS
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel start, up to its own await_inputs(), once every block has called this or ended.
__forceinline__ void release_next() {
#if HAS_CLUSTERS
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The first statement of a kernel that has nothing to fetch ahead.
__forceinline__ void begin_kernel() {
  await_inputs();
  release_next();
}

__forceinline__ void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// The kernel must go on without touching memory out of bounds.
inline void report_bad_index(const Fault& fault, int64_t index, int64_t size) {
  *fault.record = {fault.node, index, size};
}

// Combines over aligned groups of kLanes lanes, and gives every lane its group's result. The whole warp calls it.
template <int kLanes = 32, class T, class Combine>
__forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, static_cast<T>(__shfl_xor_sync(~0U, value, distance)));
  }
  return value;
}

template <int kLanes = 32, class T>
__forceinline__ T warp_sum(T value) {
  return warp_reduce<kLanes>(value, [](T a, T b) { return a + b; });
}
