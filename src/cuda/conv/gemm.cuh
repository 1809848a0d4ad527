// Convolutions and GEMMs, tile by tile. A block takes every gridDim.x-th tile. If gridDim.y is over 1, a
// cluster of that many blocks takes one tile, as split-K. Defines: SCALED, whether the operands are quantised.
#include "cuda/conv/multiply.cuh"
#include "cuda/conv/tile_epilogue.cuh"
#if TMA
#include "cuda/conv/tma_loader.cuh"
#else
#include "cuda/conv/window_loader.cuh"
#endif
#if HAS_CLUSTERS
#include "cuda/conv/split_k.cuh"
#endif

__forceinline__ void finish_tile(TileEpilogue& epilogue, const Accumulators& accumulators, const GemmArgs& args,
                                 const Tile& tile) {
#if HAS_CLUSTERS && TEAMS == 1
  if (gridDim.y > 1) {
    send_partials(accumulators, args);
    return collect_partials(args, [&](int index, const float* totals) {
      const int unit = index % kStripUnits;
      TileEpilogue::finish_unit(totals, args, output_rows(args, tile, index / kStripUnits, unit),
                                tile.column + unit * kUnitColumns);
    });
  }
#endif
  epilogue.finish(accumulators, args, tile);
}

// The loader releases the next kernel in any case, when it is done.
__forceinline__ void begin_gemm(const GemmArgs& args) {
  await_inputs();
  if (!args.releases_late) release_next();
}

__forceinline__ int team_index() { return TEAMS > 1 ? threadIdx.x / (WARPS * 32) : 0; }

// Calls multiply_steps(accumulators, index) for each of the team's tiles.
template <class MultiplySteps>
__forceinline__ void compute_tiles(const GemmArgs& args, MultiplySteps multiply_steps) {
  for (int index = blockIdx.x + team_index() * gridDim.x; index < args.tiles; index += TEAMS * gridDim.x) {
    Accumulators accumulators;
    TileEpilogue epilogue;
    epilogue.start(accumulators, args, tile_at(args, index));
    multiply_steps(accumulators, index);
    finish_tile(epilogue, accumulators, args, tile_at(args, index));
  }
}

#if UNIT == UNIT_WARPGROUP

__forceinline__ void produce(const GemmArgs& args, int first, int last) {
  if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
#if TMA
  const TmaLoader loader(args, first, last);
  loader.preload_weights();
  begin_gemm(args);
  if (threadIdx.x == kConsumers) loader.load_tiles();
#else
  Loader loader(args, first, last);
  loader.preload_weights(STAGES);
  begin_gemm(args);
#pragma unroll 1
  while (!loader.is_done()) {
    await_free(loader.stage());
    loader.load_next();
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Two teams play ping-pong: one multiplies while the other finishes a tile. Each has a named barrier for its turn.
__forceinline__ void await_turn() {
  asm volatile("bar.sync %0, %1;" ::"r"(1 + team_index()), "n"(kConsumers) : "memory");
}
__forceinline__ void pass_turn() {
  asm volatile("bar.arrive %0, %1;" ::"r"(2 - team_index()), "n"(kConsumers) : "memory");
}

__forceinline__ void consume(const GemmArgs& args, int steps) {
  if constexpr (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kConsumerRegisters));
  begin_gemm(args);
  RingStage stage;
  if (TEAMS > 1) stage.skip(team_index() * steps);
  compute_tiles(args, [&](Accumulators& accumulators, int index) {
    pin(accumulators);
    if (TEAMS > 1 && index != blockIdx.x) await_turn();
    int left = steps, running = -1;
#pragma unroll 1
    do {
      await_full(stage);
      multiply(accumulators, stage.offset());
      await_wgmmas<1>();
      if (running >= 0) mark_free(running);
      running = stage.index;
      stage.advance();
    } while (--left > 0);
    if (TEAMS > 1 && index + gridDim.x < args.tiles) pass_turn();
    await_wgmmas<0>();
    pin(accumulators);
    mark_free(running);
    if (TEAMS > 1) stage.skip(steps);
  });
}

__forceinline__ void run_steps(const GemmArgs& args, int first, int last) {
  init_barriers();
  if (threadIdx.x >= kConsumers) {
    produce(args, first, last);
  } else {
    consume(args, last - first);
  }
}

#else

__forceinline__ void run_steps(const GemmArgs& args, int first, int last) {
  Loader loader(args, first, last);
  loader.preload_weights(STAGES - 1);
  begin_gemm(args);
#pragma unroll 1
  for (int i = 0; i < STAGES - 1; ++i) loader.load_next();
  RingStage stage;
  compute_tiles(args, [&](Accumulators& accumulators, int) {
#pragma unroll 1
    for (int step = first; step < last; ++step, stage.advance()) {
      await_full(stage);
      loader.load_next();
      multiply(accumulators, stage.offset());
    }
  });
}

#endif

extern "C" __global__ void __launch_bounds__(kThreads, RESIDENT) gemm(const __grid_constant__ GemmArgs args) {
#if HAS_CLUSTERS && TEAMS == 1
  if (gridDim.y > 1) prepare_for_partials(args);
#endif
  if (PACKED && threadIdx.x < kStripUnits) {
    const Tile tile = tile_at(args, blockIdx.x);
    prefetch(bias_of(args, tile) + tile.column + threadIdx.x * kUnitColumns);
    if (SCALED) prefetch(args.scales.scale + tile.column + threadIdx.x * kUnitColumns);
  }
  run_steps(args, args.splits.quotient(blockIdx.y * args.steps), args.splits.quotient((blockIdx.y + 1) * args.steps));
}
