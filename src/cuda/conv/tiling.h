#pragma once

#include <span>
#include <vector>

#include "cuda/conv/args.cuh"
#include "cuda/gpu.h"

namespace treadle::cuda {

// What multiplies. The numbers are those of multiply.cuh.
enum class Unit : uint8_t { scalar, warp, warpgroup };

// One compiled form of the product kernel.
struct Tiling {
  int rows, columns, warps, stages;
  int resident;   // blocks per multiprocessor that its registers allow
  bool producer;  // four more warps do all the loading

  int threads() const { return (warps + (producer ? 4 : 0)) * 32; }
  int shared_bytes(int splits) const;
  int resident_blocks(int splits, const Gpu& gpu) const;  // per multiprocessor; 0 if it does not fit
};

inline constexpr int kWidestTile = 256;

// The tilings that are worth compiling for a product with this many columns; 0 stands for any number.
std::vector<Tiling> tilings_for(Unit unit, int64_t columns);

struct ProductSize {
  int64_t rows, columns, steps, batches;
  bool has_residual;

  int64_t tiles(const Tiling& tiling) const {
    return divide_up(rows, tiling.rows) * divide_up(columns, tiling.columns) * batches;
  }
};

struct Plan {
  int tiling = 0;  // an index
  int splits = 1;  // of the depth, over a cluster
};

bool can_split(const Tiling& tiling, int splits, const ProductSize& size, const Gpu& gpu);
// The plan that a model of the GPU expects to be fastest. Quick, and does not allocate.
Plan choose_plan(std::span<const Tiling> tilings, Unit unit, const ProductSize& size, const Gpu& gpu);

}  // namespace treadle::cuda
