#pragma once

// The ring of stages in shared memory, and how the threads that fill it and those that read it wait for one another.
#include "cuda/conv/tile.cuh"

struct RingStage {
  int index = 0;
  uint32_t lap = 0;

  __forceinline__ int offset() const { return index * kStageBytes; }
  __forceinline__ void advance() {
    if (++index < STAGES) return;
    index = 0;
    ++lap;
  }
  __forceinline__ void skip(uint32_t stages) {
    lap += (index + stages) / STAGES;
    index = (index + stages) % STAGES;
  }
};

// Asynchronous where the GPU can. Writes zeros unless `valid`.
__forceinline__ void copy_chunk(int offset, const void* from, bool valid) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(offset)), "l"(from),
               "r"(valid ? 16 : 0)
               : "memory");
#else
  *reinterpret_cast<uint4*>(shared_memory + offset) = valid ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

#if UNIT == UNIT_WARPGROUP
#include "cuda/device/barrier.cuh"

__forceinline__ uint32_t full_barrier(int index) { return shared_address(kBarriersOffset + index * 8); }
__forceinline__ uint32_t free_barrier(int index) { return full_barrier(STAGES + index); }

__forceinline__ void init_barriers() {
  if (threadIdx.x == 0) {
#pragma unroll
    for (int index = 0; index < STAGES; ++index) {
      init_barrier(full_barrier(index), TMA ? 1 : kLoaders);
      init_barrier(free_barrier(index), WARPS);
    }
    publish_barriers();
  }
  __syncthreads();
}

__forceinline__ void await_free(const RingStage& stage) { await_phase(free_barrier(stage.index), stage.lap + 1); }
__forceinline__ void await_full(const RingStage& stage) { await_phase(full_barrier(stage.index), stage.lap); }

// Takes effect when this thread's copies have landed.
__forceinline__ void mark_full(const RingStage& stage) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(full_barrier(stage.index)) : "memory");
}

__forceinline__ void mark_free(int index) {
  if (threadIdx.x % 32 == 0) arrive(free_barrier(index));
}

__forceinline__ void copy_weights(int index, const char* from) {
  if (threadIdx.x % kLoaders != 0) return;
  expect_bytes(full_barrier(index), COLUMNS * kStepBytes);
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(index * kStageBytes + kWeightsOffset)),
               "l"(from), "n"(COLUMNS * kStepBytes), "r"(full_barrier(index))
               : "memory");
}

#else

// Every thread loads and multiplies, and stays STAGES - 1 groups of copies ahead.
__forceinline__ void mark_full(const RingStage&) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Afterwards the stage before this one is free.
__forceinline__ void await_full(const RingStage&) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
#endif
  __syncthreads();
}

__forceinline__ void copy_weights(int index, const char* from) {
#pragma unroll
  for (int i = 0; i < COLUMNS * kStepBytes; i += kLoaders * 16) {
    copy_chunk(index * kStageBytes + kWeightsOffset + threadIdx.x * 16 + i, from + threadIdx.x * 16 + i, true);
  }
}

#endif
