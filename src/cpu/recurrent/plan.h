#pragma once

#include <span>

#include "cpu/recurrent/weights.h"

namespace treadle::core::cpu {

// How one layer is shared among threads: as whole sequences (a direction of a group of rows), or as parts of every
// step, in lockstep.
struct CellPlan {
  int threads = 1;
  int64_t groups = 1;  // of rows
  int parts = 1;       // of a step; more than one means lockstep
  int together = 1;    // directions in one lockstep
  int64_t block = 1;   // steps whose inputs are multiplied at once
};

// How stacked layers are shared among threads: each stage takes some layers, and works a block behind the one below.
struct Pipeline {
  int stages = 1;  // 1 to run the layers one after another, each by its own plan
  int64_t block = 1;
};

// Chooses by estimating cycles, for the sizes of one call.
class CellPlanner {
 public:
  CellPlanner(const ThreadPool& pool, const Routines& routines, int directions, int64_t steps, int64_t rows)
      : pool_(pool), lanes_(routines.lanes), directions_(directions), steps_(steps), rows_(rows) {}

  CellPlan plan(const CellShape& shape) const;
  Pipeline pipeline(std::span<const CellShape> layers) const;

 private:
  int64_t step_cycles(const CellShape& shape) const;
  int64_t block_steps(int64_t most) const;

  const ThreadPool& pool_;
  int64_t lanes_;
  int directions_;
  int64_t steps_, rows_;
};

}  // namespace treadle::core::cpu
