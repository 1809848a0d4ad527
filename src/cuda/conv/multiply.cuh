#pragma once

// Multiplies the operands of one stage. For warpgroups, the host supplies warpgroup_mma().
#include "cuda/conv/tile.cuh"

#if UNIT == UNIT_WARPGROUP

__forceinline__ void pin(Accumulators& accumulators) {
#pragma unroll
  for (auto& strip : accumulators) pin(strip);
}

__forceinline__ void multiply(Accumulators& accumulators, int stage) {
  const int group = __shfl_sync(~0U, warp_in_team() / 4, 0);  // tells the compiler that it is uniform
  const uint64_t x = describe_tile(shared_address(stage + group * 64 * kStepBytes));
  const uint64_t weights = describe_tile(shared_address(stage + kWeightsOffset));
  if (!TMA) publish_shared();
  begin_wgmmas();
#pragma unroll
  for (int chunk = 0; chunk < 8; chunk += 2) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      warpgroup_mma(accumulators[strip], x + strip * WARPS * kStepBytes + chunk, weights + chunk);
    }
  }
  commit_wgmmas();
}

#elif UNIT == UNIT_WARP

__forceinline__ void load_operands(uint32_t (&words)[4], int offset) {
  load_matrices(words, shared_address(offset));
  if constexpr (sizeof(OPERAND) == 4) {
#pragma unroll
    for (uint32_t& word : words) word = round_to_tf32(__uint_as_float(word));
  }
}

__forceinline__ void multiply(Accumulators& accumulators, int stage) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int chunk = 0; chunk < 8; chunk += 2) {
    uint32_t x[kStrips][4], weights[4];
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      load_operands(x[strip], stage + chunk_offset(strip_row(strip) + lane % 16, chunk + lane / 16));
    }
#pragma unroll
    for (int column = 0; column < COLUMNS; column += 16) {
      load_operands(weights,
                    stage + kWeightsOffset + chunk_offset(column + lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2));
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        warp_mma(accumulators[strip] + column / 2, x[strip], weights[0], weights[1]);
        warp_mma(accumulators[strip] + column / 2 + 4, x[strip], weights[2], weights[3]);
      }
    }
  }
}

#else

__forceinline__ void load_chunk(float* values, int offset) {
  load_pack<kChunk>(reinterpret_cast<const OPERAND*>(shared_memory + offset), values);
}

// Keeps the accumulators where tensor cores would, so that the epilogue is the same.
__forceinline__ void multiply(Accumulators& accumulators, int stage) {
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
        accumulators[row / 2][accumulator_index(row % 2, value)] += x[row][k] * weights[k];
      }
    }
  }
}

#endif
