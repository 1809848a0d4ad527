#pragma once

// Many strided copies in one launch: blockIdx.y picks the copy.
#include "cuda/ops/walk.cuh"

namespace treadle::core::cuda {

inline constexpr int kMovesAtOnce = 32;

struct Move {
  char* to;
  const char* from;
  int64_t to_pitch, from_pitch;
  uint32_t units;
  Divisor row_units;
  int unit_bytes;
};

struct MoveArgs {
  Move moves[kMovesAtOnce];
};

#ifdef __CUDACC_RTC__

extern "C" __global__ void transfer(const __grid_constant__ MoveArgs args) {
  await_inputs();
  const Move& move = args.moves[blockIdx.y];
  with_unit(move.unit_bytes, [&]<class Unit>(Unit) {
    for (uint32_t unit = thread_position(); unit < move.units; unit += gridDim.x * blockDim.x) {
      uint32_t row = unit;
      const uint32_t within = move.row_units.peel(row);
      reinterpret_cast<Unit*>(move.to + row * move.to_pitch)[within] =
          reinterpret_cast<const Unit*>(move.from + row * move.from_pitch)[within];
    }
  });
  // The next kernel starts only now, since it may read what the host has sent before its own await_inputs().
  __threadfence();
}

#endif

}  // namespace treadle::core::cuda
