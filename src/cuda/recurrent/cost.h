#pragma once

#include <span>
#include <vector>

#include "cuda/recurrent/cost_constants.h"
#include "cuda/recurrent/layout.h"
#include "ir/dim.h"

// Estimates of time, in clock cycles, by which a layout is chosen.
namespace treadle::core::cuda::recurrent {

// A stretch of one step, for one tile.
struct Cost {
  double busy = 0;     // while the multiprocessor works, and another tile could not
  double waiting = 0;  // for results that are on their way

  Cost& operator+=(const Cost& other) { return *this = {busy + other.busy, waiting + other.waiting}; }
};

Cost gemm_cost(const Layout& layout, const Matrix& matrix, const CostConstants& cycles);
// Of giving every block a vector of which each thread has `groups` elements.
Cost exchange_cost(const CellTiling& tiling, int groups, const CostConstants& cycles);

// How many teams the GPU runs at once.
int concurrent_teams(const CellTiling& tiling, const Gpu& gpu);

// A layout and what it is thought to cost.
struct Candidate {
  Layout layout;
  double step = 0;        // for all of a team's tiles
  int teams_per_row = 1;  // directions times layers

  int64_t team_rows() const { return int64_t{layout.tiling.rows} * layout.tiling.tiles; }
  double cost(int64_t rows, const Gpu& gpu) const;  // of one step of the whole batch
};

const Candidate& cheapest(std::span<const Candidate> candidates, int64_t rows, const Gpu& gpu);
// The one that `rank` others beat, or the last.
Candidate ranked(std::vector<Candidate> candidates, int64_t rows, const Gpu& gpu, size_t rank);

// The few worth compiling for a batch of this size, which may be a symbol.
std::vector<Candidate> shortlist(std::span<const Candidate> candidates, const Dim& rows, const Gpu& gpu);

}  // namespace treadle::core::cuda::recurrent
