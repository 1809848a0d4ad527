#pragma once

namespace treadle::core::cuda::recurrent {

// Clock cycles on an H100, unless the name says share. bench/sweep/fit_layouts.cpp fits them, and lists each.
struct CostConstants {
  // A matmul's arithmetic: for each warp that shares a scheduler, and the least for a lone one.
  double mma_per_warp = 8.9, mma_alone = 10.0;
  double fma_per_warp = 0.75, fma_alone = 0.78, fma_beyond_instruction_cache = 1.6;
  // Its loads from shared memory, which overlap the arithmetic only in part.
  double operand_load = 0.7, weight_load = 3.5, serial_share = 0.72;
  // A piece of weights that comes from L2 on every step.
  double streamed_per_warp = 12.0, streamed_alone = 46.0;
  double shuffle = 3.6, matmul_latency = 58.0, shuffle_latency = 6.6;

  // The exchange of the state within a block, a cluster (directly or staged) and the grid.
  double barrier_per_warp = 2.1, barrier_latency = 44.0;
  double direct_per_piece = 1.2, direct_latency = 96.0, direct_latency_per_block = 8.8;
  double staged = 92.0, staged_per_piece = 0.42;
  double staged_latency = 62.0, staged_latency_per_piece = 0.16, staged_latency_per_block = 9.8;
  double grid = 760.0, grid_per_piece = 0.71, grid_latency = 210.0, grid_latency_per_block = 1.1;
  double prefetched_share = 0.3;  // of a grid's fetch, which the tile before has started

  // The cell's elementwise work.
  double cell = 9.4, cell_per_unit = 9.6, exact_activation = 12.0, fast_activation = 4.1, cell_latency = 110.0;
  double feed = 320.0;  // of the layer above, beside its matmul
};

inline constexpr CostConstants kCosts;

}  // namespace treadle::core::cuda::recurrent
