#pragma once

// The frame of a compiled loop. loop_compiler.cpp writes the four LOOP_ macros, in terms of row.cuh and Port.

#include "cuda/recurrent/row.cuh"

// How many trips ahead sliced inputs are loaded. Without a product a trip is far shorter than a load.
constexpr int kAhead = PACKED_PIECES > 0 ? 1 : 8;

// An input or output of the loop, as [steps, rows, kWidth]. If it is not batched, one row serves all.
template <class T, int kWidth, bool kBatched, bool kReversed = false>
class Port {
 public:
  __forceinline__ Port(const LoopKernelArguments& arguments, int index)
      : port_(arguments.ports[index]), rows_(arguments.rows) {}

  __forceinline__ Row<T, kWidth> load(int64_t step = 0) const {
    return kBatched && rows_ == 0 ? Row<T, kWidth>{} : Row<T, kWidth>::load(address(step));
  }

  __forceinline__ void store(const Row<T, kWidth>& value, int64_t step = 0) const {
    if (block_index() < kRows && row() < (kBatched ? rows_ : 1)) value.store(address(step));
  }

  // Loads the first trips' steps, for next().
  __forceinline__ void start(int64_t trips) {
#pragma unroll
    for (int turn = 0; turn < kAhead; ++turn) {
      if (turn < trips) ahead_[turn] = load(turn);
    }
  }

  // `turn` is trip % kAhead.
  __forceinline__ Row<T, kWidth> next(int64_t trip, int turn, int64_t trips) {
    const Row<T, kWidth> value = ahead_[turn];
    ahead_[turn] = load(min(trip + kAhead, trips - 1));
    return value;
  }

 private:
  static __forceinline__ int64_t row() { return int64_t{team_index()} * kRows + block_index() % kRows; }
  static __forceinline__ int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }

  __forceinline__ T* address(int64_t step) const {
    if constexpr (kReversed) step = port_.steps - 1 - step;
    return static_cast<T*>(port_.data) + (kBatched ? step * rows_ + min(row(), rows_ - 1) : step) * kWidth;
  }

  const LoopKernelArguments::Port& port_;
  const int64_t rows_;
  Row<T, kWidth> ahead_[kAhead];
};

extern "C" __global__ void __launch_bounds__(kThreads, 1) loop(const __grid_constant__ LoopKernelArguments arguments) {
  Supply supply{static_cast<const uint4*>(arguments.weights) + block_index() * int64_t{PACKED_PIECES}};
  LOOP_SETUP
  finish_setup();
  begin_kernel();

  const int64_t trips = arguments.trips;
  LOOP_BEGIN
#pragma unroll 1
  for (int64_t first = 0; first < trips; first += kAhead) {
#pragma unroll
    for (int turn = 0; turn < kAhead; ++turn) {
      const int64_t trip = first + turn;
      if (trip >= trips) break;
      LOOP_STEP
    }
  }
  LOOP_END
}
