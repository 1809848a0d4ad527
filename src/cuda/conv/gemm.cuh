// Convolutions and GEMMs, tile by tile. A block takes every gridDim.x-th tile. If gridDim.y is over 1, a
// cluster of that many blocks takes one tile, as split-K. Defines: RESIDENT, the blocks per multiprocessor; SCALED,
// whether the operands are quantised.
#include "cuda/conv/multiply.cuh"
#if TMA
#include "cuda/conv/tma_loader.cuh"
#else
#include "cuda/conv/window_loader.cuh"
#endif
#if SCALED
#include "cuda/conv/scaled_epilogue.cuh"
#endif
#if HAS_CLUSTERS
#include "cuda/conv/split_k.cuh"
#endif

__forceinline__ OutputRows output_rows(const GemmArgs& args, const Tile& tile, int strip, int unit = 0) {
  OutputRows rows;
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const int pixel = place_of(tile.row + strip_row(strip) + lower * 8 + threadIdx.x % 32 / 4).pixel;
    rows.at[lower] = OutputRow::at(tile.batch * args.y_batch_stride + int64_t{pixel} * args.out.stride,
                                   pixel < args.pixels, tile.column + unit * kUnitColumns, args.out);
  }
  return rows;
}

__forceinline__ const float* bias_of(const GemmArgs& args, const Tile& tile) {
  return args.out.bias + tile.batch * round_up(args.out.channels, kUnitColumns);
}

// With no scale to apply, the bias and the residual can come first, while the operands are on their way.
__forceinline__ void start_tile(Accumulators& accumulators, const GemmArgs& args, const Tile& tile) {
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
#if PACKED && !SCALED
    if (blockIdx.y == 0) {
      start_accumulators<kStripUnits>(accumulators[strip], args.out, bias_of(args, tile),
                                      output_rows(args, tile, strip), tile.column);
      continue;
    }
#endif
#pragma unroll
    for (Accumulator& value : accumulators[strip]) value = 0;
  }
}

template <int kUnits, class Value>
__forceinline__ void finish_units(const Value* values, const GemmArgs& args, const Tile& tile, int strip, int unit) {
  const OutputRows rows = output_rows(args, tile, strip, unit);
#if SCALED
  finish_scaled<kUnits>(values, args.out, args.scales, rows, tile.column + unit * kUnitColumns);
#else
  finish_accumulators<kUnits>(values, args.out, rows);
#endif
}

__forceinline__ void finish_tile(const Accumulators& accumulators, const GemmArgs& args, const Tile& tile) {
#if HAS_CLUSTERS && TEAMS == 1
  if (gridDim.y > 1) {
    send_partials(accumulators, args);
    return collect_partials(args, [&](int unit, const float* total) {
      finish_units<1>(total, args, tile, unit / kStripUnits, unit % kStripUnits);
    });
  }
#endif
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) finish_units<kStripUnits>(accumulators[strip], args, tile, strip, 0);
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
    start_tile(accumulators, args, tile_at(args, index));
    multiply_steps(accumulators, index);
    finish_tile(accumulators, args, tile_at(args, index));
  }
}

#if UNIT == UNIT_WARPGROUP

// Where the accumulators alone would fill a thread's even share of the registers, the producer gives up some of its
// own.
constexpr int kEvenRegisters = 65536 / (kThreads * RESIDENT) / 8 * 8, kProducerRegisters = TMA ? 40 : 72;
constexpr int kConsumerRegisters = (kEvenRegisters * kThreads - kProducerRegisters * kLoaders) / kConsumers / 8 * 8;
constexpr bool kMovesRegisters = sizeof(Accumulators) / 4 > kEvenRegisters / 2;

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
  }
  run_steps(args, args.splits.quotient(blockIdx.y * args.steps), args.splits.quotient((blockIdx.y + 1) * args.steps));
}
