#pragma once

// A thread's place in its team. Needs TILING, a CellTiling's initialiser, and ELEMENT, the type of weights and
// operands.

#include "cuda/recurrent/instructions.cuh"
#include "cuda/recurrent/tiling.cuh"

using namespace treadle::core::cuda::recurrent;

using Element = ELEMENT;
constexpr CellTiling kTiling = TILING;
constexpr Team kTeam = kTiling.team;
constexpr bool kTensor = kTiling.tensor;
constexpr int kBlocks = kTiling.blocks, kThreads = kTiling.threads(), kLanes = kTiling.lanes, kRows = kTiling.rows;
constexpr int kGroupUnits = kTiling.group_units(), kPieceElements = kTiling.piece_elements();
constexpr int kChunkPieces = kTiling.chunk_pieces(), kChunkElements = kTiling.chunk_elements();
// How many lanes end a matmul with the same accumulators.
constexpr int kCopies = kLanes / kRows;

__forceinline__ int lane_index() { return threadIdx.x % 32; }
__forceinline__ int block_index() { return blockIdx.x % kBlocks; }
__forceinline__ int team_index() { return blockIdx.x / kBlocks; }

// The same value, held in a register. What follows from special registers or arguments the assembler would otherwise
// work out again at every step, at the cost of their latency.
__forceinline__ int pinned(int value) { return __shfl_sync(~0U, value, lane_index()); }
// For a value that the whole warp has; the assembler sees through a plain shuffle of that.
template <class T>
__forceinline__ T pinned_uniform(T value) {
  return __shfl_sync(~0U, lane_index() == 0 ? value : 0, 0);
}

// Which accumulators a matmul leaves with this thread: those of one unit of each group, for one row of the tile.
struct ThreadPosition {
  int lane_unit, row, copy;
  uint32_t lane = pinned(lane_index());
  int warp = pinned(block_index() * (kThreads / 32) + threadIdx.x / 32);  // in the team
  int piece;                                                              // that it reads of each chunk of an operand

  __forceinline__ ThreadPosition() {
    if constexpr (kTensor) {
      const int column = lane % 4 * 2 + lane / 16;
      lane_unit = lane / 4 % 4, row = column % kRows, copy = column / kRows;
      piece = kRows == 1 ? lane : lane / 8 * kRows + lane % kRows;
    } else {
      // Neighbouring lanes read the same piece, which halves the cost of the load. The row comes from the top of the
      // part's low three bits, so that eight parts that each start at their own row fall in different banks.
      constexpr int kRun = 8 / kRows;
      const int part = lane / kGroupUnits;
      lane_unit = lane % kGroupUnits, row = part % 8 / kRun, copy = part / 8 * kRun + part % kRun;
      piece = part * kRows + row;
    }
  }

  template <int kGroups>
  __forceinline__ int unit(int group) const {
    return (warp * kGroups + group) * kGroupUnits + lane_unit;
  }
};

// Hands out the block's shared memory and its packed weights, in the order in which the host counted them.
struct WeightSource {
  const uint4* weights;
  uint4* shared = static_cast<uint4*>(__cvta_shared_to_generic(pinned(shared_address(shared_pieces))));

  __forceinline__ uint4* take_shared(int pieces) { return (shared += pieces) - pieces; }
  __forceinline__ const uint4* take_weights(int pieces) { return (weights += pieces) - pieces; }
};

// Makes what each block has set up in shared memory visible to its team.
__forceinline__ void finish_setup() {
  __syncthreads();
  if constexpr (kTeam == Team::cluster) synchronize_cluster();
}

// Fails the launch after some seconds of waiting, where the alternative is a GPU that never answers again.
class SpinTimeout {
 public:
  __forceinline__ void count_attempt() {
    if (++tries_ == 1 << 24) __trap();
  }

 private:
  int tries_ = 0;
};

__forceinline__ Element to_element(float x) {
  return convert<Element>(kTensor && kSame<Element, float> ? round_to_tf32(x) : x);
}

// A step waits for several of these in a row, so they are as short as the precision allows.
namespace step_math {

constexpr float kLog2E = 1.4426950408889634F;

__forceinline__ float sigmoid(float x) {
  if constexpr (kIsNarrow<Element>) return narrow_math::Sigmoid(x);
  return fast_reciprocal(1 + fast_exp2(-kLog2E * x));
}

__forceinline__ float tanh(float x) {
  if constexpr (kIsNarrow<Element>) return narrow_math::Tanh(x);
  // The exponential form cancels near zero, where the series is exact to the last place.
  const float square = x * x;
  const float series =
      x + x * square * (-1.F / 3 + square * (2.F / 15 + square * (-17.F / 315 + square * (62.F / 2835))));
  const float exponential = 1 - 2 * fast_reciprocal(1 + fast_exp2(2 * kLog2E * x));
  return square < 0.09F ? series : exponential;
}

}  // namespace step_math
