#pragma once

// Fills the stages from a plain matrix and packed weights, by TMA. One thread of the producer does it all.
#include "cuda/conv/stages.cuh"
#include "cuda/device/tma.cuh"

class TmaLoader {
 public:
  __forceinline__ TmaLoader(const GemmArgs& args, int first, int last)
      : args_(args), first_(first), last_(last), preloaded_(min(STAGES, last - first)) {}

  // Weights are constants, so they need not wait for the kernel before this one. All the producer's threads call it.
  __forceinline__ void preload_weights() const {
    const int column = tile_at(args_, blockIdx.x).column;
    if (threadIdx.x % kLoaders == 0) prefetch_map(args_.x_map);
#pragma unroll 1
    for (int i = 0; i < preloaded_; ++i) copy_weights(i, weights(column, first_ + i));
    if (blockIdx.x >= args_.column_tiles.value) return;  // other blocks have the same weights
#pragma unroll 1
    for (int i = preloaded_ * COLUMNS + threadIdx.x % kLoaders; i < (last_ - first_) * COLUMNS; i += kLoaders)
      prefetch(weights(column + i % COLUMNS, first_ + i / COLUMNS));
  }

  __forceinline__ void load_tiles() const {
    RingStage stage;
#pragma unroll 1
    for (int index = blockIdx.x; index < args_.tiles; index += gridDim.x) {
      const Tile tile = tile_at(args_, index);
#pragma unroll 1
      for (int step = first_; step < last_; ++step) {
        await_free(stage);
        if (stage.lap == 0 ? stage.index >= preloaded_ : !args_.weights_stay)
          copy_weights(stage.index, weights(tile.column, step));
        const uint32_t full = full_barrier(stage.index);
        arrive_expecting(full, ROWS * kStepBytes);
        copy_box(shared_address(stage.offset()), args_.x_map, full, step * kStepDepth, tile.row);
        stage.advance();
      }
    }
    release_next();
  }

 private:
  __forceinline__ const char* weights(int column, int step) const {
    return static_cast<const char*>(args_.weights) +
           (int64_t{step} * round_up(args_.out.channels, kUnitColumns) + column) * kStepBytes;
  }

  const GemmArgs& args_;
  const int first_, last_, preloaded_;
};
