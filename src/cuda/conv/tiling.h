#pragma once

#include <span>
#include <vector>

#include "cuda/conv/args.cuh"
#include "cuda/gpu.h"

namespace treadle::core::cuda {

// What multiplies. The numbers are those of tile.cuh.
enum class Unit : uint8_t { scalar, warp, warpgroup };

// One compiled form of the product kernel.
struct Tiling {
  int rows, columns, warps, stages;
  int resident;  // blocks per multiprocessor that its registers allow
  // Microseconds of a multiprocessor's time for one step of a tile, and for a tile's start and end.
  double step_time, tile_time;

  int shared_bytes(int splits) const;
  int resident_blocks(int splits, const Gpu& gpu) const;  // per multiprocessor; 0 if it does not fit
};

inline constexpr int kWidestTile = 256;

std::span<const Tiling> tilings_of(Unit unit);

struct ProductSize {
  int64_t rows, columns, steps, batches;
  bool stalls;  // threads wait for their own loads

  int64_t tiles(const Tiling& tiling) const {
    return divide_up(rows, tiling.rows) * divide_up(columns, tiling.columns) * batches;
  }
};

struct Plan {
  int tiling = 0;   // an index
  int splits = 1;   // of the depth, over a cluster
  double time = 0;  // expected microseconds
};

bool can_split(const Tiling& tiling, int splits, const ProductSize& size, const Gpu& gpu);
// The plan that a model of the GPU expects to be fastest. Quick, and does not allocate.
Plan choose_plan(std::span<const Tiling> tilings, const ProductSize& size, const Gpu& gpu);
// The plan that the model chooses, then the few that it cannot tell from that one with confidence.
std::vector<Plan> close_plans(std::span<const Tiling> tilings, const ProductSize& size, const Gpu& gpu);
// The tilings that are worth compiling for this size or, if its rows are 0, for any number of rows.
std::vector<Tiling> useful_tilings(std::span<const Tiling> tilings, const ProductSize& size, const Gpu& gpu);

}  // namespace treadle::core::cuda
