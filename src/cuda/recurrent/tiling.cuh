#pragma once

#include "cuda/device/types.cuh"

// How a persistent kernel spreads its work. Both the host and the kernels include this.
namespace treadle::core::cuda::recurrent {

// Shared and packed memory are counted in pieces, which one access moves.
inline constexpr int kPieceBytes = 16;

// The blocks that together hold one set of weights, by how they pass the state to one another.
enum class Team : uint8_t {
  block,    // one block, through its shared memory
  cluster,  // by stores to one another's shared memory
  grid,     // through global memory; all must be resident at once
};

// A unit is the few rows of a matrix, its gates, whose accumulators meet in one thread. A warp works on a group of
// units at a time, for a tile of batch rows. It walks the other axis in chunks, each one piece of the operand for every
// lane.
struct CellTiling {
  Team team = Team::block;
  bool tensor = false;    // on tensor cores
  int element_bytes = 4;  // of weights and operands
  int blocks = 1, warps = 1;
  int lanes = 8;  // that share a unit: a power of two; 8 on tensor cores, and at least 8 with several rows
  int rows = 1;   // of a tile: 1, 2, 4 or 8
  int tiles = 1;  // that take turns, so that one computes while the state of another travels

  constexpr int threads() const { return 32 * warps; }
  constexpr int warps_per_scheduler() const { return divide_up(warps, 4); }
  constexpr int group_units() const { return 32 / lanes; }
  constexpr int block_units(int groups) const { return warps * groups * group_units(); }
  constexpr int units(int groups) const { return blocks * block_units(groups); }
  constexpr int piece_elements() const { return kPieceBytes / element_bytes; }
  constexpr int chunk_pieces() const { return tensor ? 4 : lanes; }
  constexpr int chunk_elements() const { return chunk_pieces() * piece_elements(); }
  // Whether a cluster's block gathers its part of the state and sends whole pieces, rather than each lane its word.
  constexpr bool is_staged() const { return team == Team::cluster && (tensor || rows > 1); }
  // Two barriers, and two buffers in which piece p of row r lies at p * rows + r.
  constexpr int mailbox_pieces(int width) const { return 1 + 2 * rows * divide_up(width, piece_elements()); }
};

// One thread's part of a constant matrix. Slot group * gates + gate is one row of it.
struct Matrix {
  int groups = 1, gates = 1, chunks = 0;
  // How many chunks stay in each; the rest are read from global memory at every step.
  int in_registers = 0, in_shared = 0;

  constexpr int slots() const { return groups * gates; }
  // The pieces that a thread holds for one chunk. A tensor core's tile is four slots and takes two.
  constexpr int pieces(const CellTiling& tiling) const { return tiling.tensor ? 2 * divide_up(slots(), 4) : slots(); }
};

inline constexpr int kMaxLayers = 8;
// How many versions ahead a history is prefetched, and so how many it has to spare at its end.
inline constexpr int kHistorySlack = 3;

// What a unit of a cell needs beside its matrices.
struct UnitConstants {
  float bias[4];  // of the layers above the first, whose bias is in its projected input
  float peephole[3];
  float reset_bias;
};

struct CellArguments {
  struct Layer {
    const float *h0, *c0;
    float *h, *c;
  };

  const void* weights;             // [directions, layers, blocks, ...]
  const UnitConstants* constants;  // [directions, layers, units]
  const void* projected;           // [T, N, directions, H, gates]
  const int32_t* lengths;
  const bool* mask;
  void* y;
  void* history;  // zeroed
  int64_t steps, rows, first_row;
  Layer layers[kMaxLayers];
};

inline constexpr int kMaxLoopPorts = 96;
// The shared memory of one reduction: two buffers of a piece for each warp.
inline constexpr int kReducerPieces = 32;

struct LoopKernelArguments {
  const void* weights;  // [blocks, ...]
  int64_t iterations, rows;
  struct Port {
    void* data;
    int64_t steps;  // of a sliced or stacked port
  } ports[kMaxLoopPorts];
};

}  // namespace treadle::core::cuda::recurrent
