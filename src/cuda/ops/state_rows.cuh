#pragma once

// LoadRows and StoreRows, a block to a row of the batch.
#include "cuda/ops/walk.cuh"

namespace treadle::core::cuda {

inline constexpr int kStatesAtOnce = 16;

struct RowState {
  char* dense;
  int64_t offset;  // in a record
  uint32_t units;  // of a row
  Divisor run_units;
  int unit_bytes;
  int checked_bytes;  // of the floats to check; 0 for none
};

struct StateRowsArgs {
  char* const* records;
  bool* flags;  // null for a load
  bool adds_to_flags;
  int count;
  RowState states[kStatesAtOnce];
};

#ifdef __CUDACC_RTC__

// A unit holds whole floats, whose exponents lie in their last words.
template <class Unit>
__forceinline__ bool has_non_finite(const Unit& unit, int float_bytes) {
  bool found = false;
  if constexpr (sizeof(Unit) >= 4) {
    const auto words = __builtin_bit_cast(Pack<uint32_t, sizeof(Unit) / 4>, unit);
#pragma unroll
    for (int i = 0; i < sizeof(Unit) / 4; ++i) {
      if (float_bytes == 4) found |= (~words.at[i] & 0x7f800000) == 0;
      if (float_bytes == 8 && i % 2 == 1) found |= (~words.at[i] & 0x7ff00000) == 0;
    }
  }
  return found;
}

extern "C" __global__ void move_rows(const __grid_constant__ StateRowsArgs args) {
  begin_kernel();
  char* record = args.records[blockIdx.x];
  bool is_flagged = args.adds_to_flags && args.flags[blockIdx.x];
  for (int i = 0; record && i < args.count; ++i) {
    const RowState& state = args.states[i];
    with_unit(state.unit_bytes, [&]<class Unit>(Unit) {
      for (uint32_t unit = threadIdx.x; unit < state.units; unit += blockDim.x) {
        uint32_t run = unit;
        const uint32_t within = state.run_units.peel(run);
        Unit& held = reinterpret_cast<Unit*>(record + state.offset)[unit];
        Unit& dense = reinterpret_cast<Unit*>(
            state.dense)[(int64_t{run} * gridDim.x + blockIdx.x) * state.run_units.value + within];
        const Unit value = args.flags ? dense : held;
        (args.flags ? held : dense) = value;
        is_flagged |= has_non_finite(value, state.checked_bytes);
      }
    });
  }
  is_flagged = __syncthreads_or(is_flagged);
  if (args.flags && threadIdx.x == 0) args.flags[blockIdx.x] = is_flagged;
}

#endif

}  // namespace treadle::core::cuda
