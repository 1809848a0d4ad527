#pragma once

// The frame of a compiled loop. loop_compiler.cpp writes the four LOOP_ macros, in terms of row.cuh and Port.

#include "cuda/recurrent/row.cuh"

// How many iterations ahead sliced inputs are loaded. Without a matmul an iteration is far shorter than a load.
constexpr int kAhead = PACKED_PIECES > 0 ? 1 : 8;

// An input or output of the loop, as [steps, rows, kWidth]. If it is not batched, one row serves all.
template <class T, int kWidth, bool kBatched, bool kReversed = false>
class Port {
 public:
  __forceinline__ Port(const LoopKernelArguments& arguments, int index) {
    const int64_t rows = kBatched ? arguments.rows : 1, row = int64_t{team_index()} * kRows + block_index() % kRows;
    const LoopKernelArguments::Port& port = arguments.ports[index];
    stride_ = pinned_uniform((kReversed ? -rows : rows) * kWidth);
    step_ = static_cast<T*>(port.data) + (row < rows ? row : 0) * kWidth - (kReversed ? (port.steps - 1) * stride_ : 0);
    reads_ = rows > 0;
    writes_ = pinned(block_index() < kRows && row < rows);
  }

  // Each of these two moves on to the next step.
  __forceinline__ Row<T, kWidth> load() {
    Row<T, kWidth> value = {};
    if (reads_) value = value.load(step_);
    step_ += stride_;
    return value;
  }
  __forceinline__ void store(const Row<T, kWidth>& value) {
    if (writes_) value.store(step_);
    step_ += stride_;
  }

  // Loads the first iterations' steps, for next().
  __forceinline__ void start(int64_t iterations) {
#pragma unroll
    for (int turn = 0; turn < kAhead; ++turn) {
      if (turn < iterations) ahead_[turn] = load();
    }
  }

  // `turn` is iteration % kAhead.
  __forceinline__ Row<T, kWidth> next(int64_t iteration, int turn, int64_t iterations) {
    const Row<T, kWidth> value = ahead_[turn];
    if (iteration + kAhead < iterations) ahead_[turn] = load();
    return value;
  }

 private:
  T* step_;
  int64_t stride_;
  bool reads_, writes_;
  Row<T, kWidth> ahead_[kAhead];
};

extern "C" __global__ void __launch_bounds__(kThreads, 1) loop(const __grid_constant__ LoopKernelArguments arguments) {
  WeightSource weight_source{static_cast<const uint4*>(arguments.weights) + block_index() * int64_t{PACKED_PIECES}};
#if RUNS_ONCE
  // A stream's single step reads its input from the host, which takes as long as loading the weights.
  begin_kernel();
  constexpr int64_t iterations = 1;
  LOOP_BEGIN
  LOOP_SETUP
  finish_setup();
#else
  LOOP_SETUP
  finish_setup();
  begin_kernel();

  const int64_t iterations = pinned_uniform(arguments.iterations);
  LOOP_BEGIN
#endif
#pragma unroll 1
  for (int64_t first = 0; first < iterations; first += kAhead) {
#pragma unroll
    for (int turn = 0; turn < kAhead; ++turn) {
      const int64_t iteration = first + turn;
      if (iteration >= iterations) break;
      LOOP_STEP
    }
  }
  LOOP_END
}
