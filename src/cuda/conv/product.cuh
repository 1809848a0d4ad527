// Convolutions and matrix products, tile by tile. A block takes every gridDim.x-th tile. If gridDim.y is over 1, a
// cluster of that many blocks takes one tile and divides its depth. Defines: RESIDENT, the blocks per multiprocessor.
#include "cuda/conv/loader.cuh"
#include "cuda/conv/multiply.cuh"
#if HAS_CLUSTERS
#include "cuda/conv/shares.cuh"
#endif

__forceinline__ OutputRows output_rows(const ProductArgs& args, const Tile& tile, int strip, int unit = 0) {
  OutputRows rows;
#pragma unroll
  for (int lower = 0; lower < 2; ++lower) {
    const int pixel = place_of(tile.row + strip_row(strip) + lower * 8 + threadIdx.x % 32 / 4).pixel;
    rows.at[lower] = OutputRow::at(tile.batch * args.y_batch_stride + int64_t{pixel} * args.out.stride,
                                   pixel < args.pixels, tile.column + unit * kUnitColumns, args.out);
  }
  return rows;
}

__forceinline__ const float* bias_of(const ProductArgs& args, const Tile& tile) {
  return args.out.bias + tile.batch * round_up(args.out.channels, kUnitColumns);
}

__forceinline__ void start_tile(Sums& sums, const ProductArgs& args, const Tile& tile) {
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
    if (PACKED && blockIdx.y == 0) {
      start_sums<kStripUnits>(sums[strip], args.out, bias_of(args, tile), output_rows(args, tile, strip), tile.column);
    } else {
#pragma unroll
      for (float& sum : sums[strip]) sum = 0;
    }
  }
}

__forceinline__ void finish_tile(const Sums& sums, const ProductArgs& args, const Tile& tile) {
#if HAS_CLUSTERS
  if (gridDim.y > 1) {
    send_shares(sums, args);
    return collect_shares(args, [&](int unit, const float* total) {
      finish_sums<1>(total, args.out, output_rows(args, tile, unit / kStripUnits, unit % kStripUnits));
    });
  }
#endif
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip)
    finish_sums<kStripUnits>(sums[strip], args.out, output_rows(args, tile, strip));
}

// The loader releases the next kernel in any case, when it is done.
__forceinline__ void begin_products(const ProductArgs& args) {
  await_inputs();
  if (!args.releases_late) release_next();
}

// Calls multiply_steps(sums) for each of the block's tiles.
template <class MultiplySteps>
__forceinline__ void compute_tiles(const ProductArgs& args, MultiplySteps multiply_steps) {
  for (int index = blockIdx.x; index < args.tiles; index += gridDim.x) {
    Sums sums;
    start_tile(sums, args, tile_at(args, index));
    multiply_steps(sums);
    finish_tile(sums, args, tile_at(args, index));
  }
}

#if UNIT == UNIT_WARPGROUP

// Where the sums alone would fill a thread's even share of the registers, the producer gives up some of its own.
constexpr int kEvenRegisters = 65536 / (kThreads * RESIDENT) / 8 * 8, kProducerRegisters = 72;
constexpr int kConsumerRegisters = (kEvenRegisters * kThreads - kProducerRegisters * kLoaders) / (WARPS * 32) / 8 * 8;
constexpr bool kMovesRegisters = sizeof(Sums) / 4 > kEvenRegisters / 2;

__forceinline__ void produce(const ProductArgs& args, int first, int last) {
  if constexpr (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kProducerRegisters));
  Loader loader(args, first, last);
  loader.preload_weights(STAGES);
  begin_products(args);
#pragma unroll 1
  while (!loader.is_done()) {
    await_free(loader.stage());
    loader.load_next();
  }
  asm volatile("cp.async.wait_all;" ::: "memory");
}

__forceinline__ void consume(const ProductArgs& args, int steps) {
  if constexpr (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kConsumerRegisters));
  begin_products(args);
  Stage stage;
  compute_tiles(args, [&](Sums& sums) {
    pin(sums);
    int left = steps, running = -1;
#pragma unroll 1
    do {
      await_full(stage);
      multiply(sums, stage.offset());
      await_products<1>(sums);
      if (running >= 0) mark_free(running);
      running = stage.index;
      stage.advance();
    } while (--left > 0);
    await_products<0>(sums);
    mark_free(running);
  });
}

__forceinline__ void run_steps(const ProductArgs& args, int first, int last) {
  init_barriers();
  if (threadIdx.x >= WARPS * 32) {
    produce(args, first, last);
  } else {
    consume(args, last - first);
  }
}

#else

__forceinline__ void run_steps(const ProductArgs& args, int first, int last) {
  Loader loader(args, first, last);
  loader.preload_weights(STAGES - 1);
  begin_products(args);
#pragma unroll 1
  for (int i = 0; i < STAGES - 1; ++i) loader.load_next();
  Stage stage;
  compute_tiles(args, [&](Sums& sums) {
#pragma unroll 1
    for (int step = first; step < last; ++step, stage.advance()) {
      await_full(stage);
      loader.load_next();
      multiply(sums, stage.offset());
    }
  });
}

#endif

extern "C" __global__ void __launch_bounds__(kThreads, RESIDENT) product(const __grid_constant__ ProductArgs args) {
#if HAS_CLUSTERS
  if (gridDim.y > 1) prepare_for_shares(args);
#endif
  if (PACKED && threadIdx.x < kStripUnits) {
    const Tile tile = tile_at(args, blockIdx.x);
    prefetch(bias_of(args, tile) + tile.column + threadIdx.x * kUnitColumns);
  }
  run_steps(args, args.splits.quotient(blockIdx.y * args.steps), args.splits.quotient((blockIdx.y + 1) * args.steps));
}
