#pragma once

// Multiplies the operands of one stage. For warpgroups, the host supplies warpgroup_mma().
#include "cuda/conv/mma.cuh"
#include "cuda/conv/tile.cuh"

#if UNIT == UNIT_WARPGROUP

// A tile whose rows are 128 swizzled bytes, in groups of 8 that lie 1024 bytes apart.
__forceinline__ uint64_t describe_tile(int offset) {
  return (shared_address(offset) & 0x3ffff) >> 4 | uint64_t{1} << 16 | uint64_t{1024 >> 4} << 32 | uint64_t{1} << 62;
}

// Keeps the compiler from moving uses of the sums across the asynchronous products.
__forceinline__ void pin(Sums& sums) {
#pragma unroll
  for (auto& strip : sums) {
#pragma unroll
    for (float& sum : strip) asm volatile("" : "+f"(sum)::"memory");
  }
}

__forceinline__ void multiply(Sums& sums, int stage) {
  const int group = __shfl_sync(~0U, threadIdx.x / 128, 0);  // tells the compiler that it is uniform
  const uint64_t x = describe_tile(stage + group * 64 * kStepBytes), weights = describe_tile(stage + kWeightsOffset);
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int chunk = 0; chunk < 8; chunk += 2) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      warpgroup_mma(sums[strip], x + strip * WARPS * kStepBytes + chunk, weights + chunk);
    }
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kRunning>
__forceinline__ void await_products(Sums& sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kRunning) : "memory");
  if (kRunning == 0) pin(sums);
}

#elif UNIT == UNIT_WARP

__forceinline__ void load_matrices(uint32_t (&words)[4], int offset) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(offset))
               : "memory");
  // Left to themselves, tensor cores truncate, and each layer would shrink its output a little.
  if constexpr (sizeof(OPERAND) == 4) {
#pragma unroll
    for (uint32_t& word : words) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
  }
}

__forceinline__ void multiply(Sums& sums, int stage) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int chunk = 0; chunk < 8; chunk += 2) {
    uint32_t x[kStrips][4], weights[4];
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      load_matrices(x[strip], stage + chunk_offset(strip_row(strip) + lane % 16, chunk + lane / 16));
    }
#pragma unroll
    for (int column = 0; column < COLUMNS; column += 16) {
      load_matrices(weights,
                    stage + kWeightsOffset + chunk_offset(column + lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2));
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        warp_mma<OPERAND>(sums[strip] + column / 2, x[strip], weights[0], weights[1]);
        warp_mma<OPERAND>(sums[strip] + column / 2 + 4, x[strip], weights[2], weights[3]);
      }
    }
  }
}

#else

__forceinline__ void load_chunk(float* values, int offset) {
  load_pack<kChunk>(reinterpret_cast<const OPERAND*>(shared_memory + offset), values);
}

// Keeps the sums where tensor cores would, so that the epilogue is the same.
__forceinline__ void multiply(Sums& sums, int stage) {
  const int lane = threadIdx.x % 32;
#pragma unroll 1
  for (int chunk = 0; chunk < 8; ++chunk) {
    float x[2 * kStrips][kChunk], weights[kChunk];
#pragma unroll
    for (int i = 0; i < 2 * kStrips; ++i)
      load_chunk(x[i], stage + chunk_offset(strip_row(i / 2) + i % 2 * 8 + lane / 4, chunk));
#pragma unroll
    for (int value = 0; value < COLUMNS / 4; ++value) {
      load_chunk(weights, stage + kWeightsOffset + chunk_offset(value / 2 * 8 + lane % 4 * 2 + value % 2, chunk));
#pragma unroll
      for (int i = 0; i < 2 * kStrips * kChunk; ++i) {
        const int row = i % (2 * kStrips), k = i / (2 * kStrips);
        sums[row / 2][sum_index(row % 2, value)] += x[row][k] * weights[k];
      }
    }
  }
}

#endif
