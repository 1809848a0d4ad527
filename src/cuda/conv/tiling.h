#pragma once

#include <span>
#include <vector>

#include "cuda/conv/args.cuh"
#include "cuda/gpu.h"

namespace treadle::core::cuda {

// What multiplies. The numbers are those of tile.cuh.
enum class Unit : uint8_t { scalar, warp, warpgroup };

// One compiled form of the GEMM kernel.
struct Tiling {
  int rows, columns, warps, stages;
  int resident;  // blocks per multiprocessor that its registers allow
  // Microseconds of a multiprocessor's time for one step of a tile, and for a tile's start and end.
  double step_time, tile_time;
  double exposure = 1;    // how much of its loads' time it fails to hide, relative to what is usual
  double drain_time = 0;  // microseconds for the last tile's end, which nothing overlaps
  int teams = 1;          // of `warps` warps each, that take turns at the tiles

  int shared_bytes(int splits) const;
  int resident_blocks(int splits, const Gpu& gpu) const;  // per multiprocessor; 0 if it does not fit
};

inline constexpr int kWidestTile = 256;

std::span<const Tiling> tilings_of(Unit unit, bool uses_tma = false);

// An activation that is no clamp, a residual or a float32 output.
inline constexpr double kHeavyEpilogueWork = 2;

struct GemmSize {
  int64_t rows, columns, steps, batches;
  bool stalls;  // threads wait for their own loads
  bool uses_tma = false;
  double epilogue_work = 1;  // relative to a clamp and a 16-bit store

  int64_t tiles(const Tiling& tiling) const {
    return divide_up(rows, tiling.rows) * divide_up(columns, tiling.columns) * batches;
  }
};

struct Plan {
  int tiling = 0;   // an index
  int splits = 1;   // of the depth, over a cluster
  double time = 0;  // expected microseconds
};

// What the times of a Tiling are multiplied by, and the microseconds that depend on none of them.
struct TimeTerms {
  double steps, tiles, exposed_steps, drains, rest;
};
TimeTerms time_terms(const Tiling& tiling, int splits, const GemmSize& size, const Gpu& gpu);

bool can_split(const Tiling& tiling, int splits, const GemmSize& size, const Gpu& gpu);
// The plan that a model of the GPU expects to be fastest. Quick, and does not allocate.
Plan choose_plan(std::span<const Tiling> tilings, const GemmSize& size, const Gpu& gpu);
// The plan that the model chooses, then the few that it cannot tell from that one with confidence.
std::vector<Plan> close_plans(std::span<const Tiling> tilings, const GemmSize& size, const Gpu& gpu);
// The tilings that are worth compiling for this size or, if its rows are 0, for any number of rows.
std::vector<Tiling> useful_tilings(std::span<const Tiling> tilings, const GemmSize& size, const Gpu& gpu);

}  // namespace treadle::core::cuda
