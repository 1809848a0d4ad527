#pragma once

// The shape of a block's work. Defines: OPERAND, the type in shared memory; ROWS, COLUMNS, WARPS and STAGES; UNIT;
// TMA, whether it loads x; TEAMS, how many groups of WARPS warps take turns at the tiles; RESIDENT, the blocks per
// multiprocessor.
#include "cuda/conv/epilogue.cuh"
#include "cuda/device/mma.cuh"

#define UNIT_SCALAR 0
#define UNIT_WARP 1
#define UNIT_WARPGROUP 2

// Warpgroups leave all the loading to a producer, which follows them in the block.
constexpr int kLoaders = UNIT == UNIT_WARPGROUP ? kProducerThreads : WARPS * 32;
constexpr int kConsumers = TEAMS * WARPS * 32;
constexpr int kThreads = kConsumers + (UNIT == UNIT_WARPGROUP ? kProducerThreads : 0);
// A warp has this many strips of 16 rows, each as wide as the tile.
constexpr int kStrips = ROWS / (WARPS * 16), kStripUnits = COLUMNS / kUnitColumns;
constexpr int kChunk = 16 / sizeof(OPERAND), kStepDepth = kStepBytes / sizeof(OPERAND);
// A stage holds one step of the tile's rows of x, then one of its columns of the weights.
constexpr int kWeightsOffset = ROWS * kStepBytes, kStageBytes = (ROWS + COLUMNS) * kStepBytes;

// After the stages come their barriers, then the partial accumulators of split-K.
constexpr int kBarriersOffset = STAGES * kStageBytes, kPartialsOffset = kBarriersOffset + kBarrierBytes;

using Accumulators = Accumulator[kStrips][kStripUnits * kUnitAccumulators];

// Where the accumulators alone would fill a thread's even share of the registers, a producer gives up some of its own.
constexpr int kEvenRegisters = 65536 / (kThreads * RESIDENT) / 8 * 8, kProducerRegisters = TMA ? 40 : 72;
constexpr int kAccumulatorRegisters = sizeof(Accumulators) / 4;
constexpr bool kMovesRegisters = UNIT == UNIT_WARPGROUP && kAccumulatorRegisters > kEvenRegisters / 2;
constexpr int kConsumerRegisters =
    kMovesRegisters ? (kEvenRegisters * kThreads - kProducerRegisters * kLoaders) / kConsumers / 8 * 8 : kEvenRegisters;

extern __shared__ __align__(1024) char shared_memory[];

__forceinline__ uint32_t shared_address(int offset) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(shared_memory)) + offset;
}

__forceinline__ int warp_in_team() { return TEAMS > 1 ? threadIdx.x / 32 % WARPS : threadIdx.x / 32; }
__forceinline__ int strip_row(int strip) { return (strip * WARPS + warp_in_team()) * 16; }

struct Tile {
  int row, column;
  uint32_t batch;
};

__forceinline__ Tile tile_at(const GemmArgs& args, uint32_t index) {
  if (args.backwards) index = args.tiles - 1 - index;
  const int column = args.column_tiles.peel(index), row = args.row_tiles.peel(index);
  return {row * ROWS, column * COLUMNS, index};
}
