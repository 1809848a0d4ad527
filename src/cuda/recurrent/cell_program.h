#pragma once

#include "cuda/recurrent/cell_plan.h"
#include "cuda/target.h"

namespace treadle::core::cuda::recurrent {

// A persistent op's kernel, compiled for one layout, with its weights packed for that layout.
class CellProgram {
 public:
  CellProgram(const Node& node, const Candidate& candidate, Target& target);

  // Of CellArguments::history.
  size_t history_bytes(int64_t steps, int64_t rows) const;
  // Fills in the weights, the constants and the first row.
  void launch(CudaStream& stream, CellArguments arguments) const;

 private:
  int64_t launch_rows(int64_t rows) const;

  Candidate candidate_;
  CellSizes sizes_;
  const Gpu& gpu_;
  const Function* function_;
  const void* weights_;
  const UnitConstants* constants_;
};

}  // namespace treadle::core::cuda::recurrent
