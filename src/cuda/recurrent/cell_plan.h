#pragma once

#include <vector>

#include "cuda/recurrent/cost.h"
#include "ops/recurrent.h"

namespace treadle::core::cuda::recurrent {

// All that decides how a stack of like layers can be laid out.
struct CellSizes {
  Cell cell;
  int hidden = 0, state = 0, layers = 1;
  bool projects = false;

  // Of the original op's inputs, which are the first layer's of a persistent one. Its weights must be constants.
  static CellSizes of(const Node& node, int layers);
  bool resets_first() const { return cell.kind == Cell::Kind::GRU && !cell.reset_after; }
  // A step has a second matmul, and so a second exchange.
  bool has_inner() const { return projects || resets_first(); }
};

// The positions in a cell's Layout::matrices; cell.cuh says what each is.
enum CellMatrix : uint8_t { kRecurrentMatrix, kInnerMatrix, kFeedMatrix };

// The elements of the buffer in which a block keeps one row's state.
int buffer_width(const Layout& layout);

// In cycles, for all of a team's tiles.
double step_cost(const CellSizes& sizes, const Layout& layout, const CostConstants& cycles);

// Every layout that can run it. None if even one row of the state is too large for a block's shared memory.
std::vector<Candidate> cell_candidates(const CellSizes& sizes, Precision precision, const Gpu& gpu);

}  // namespace treadle::core::cuda::recurrent
