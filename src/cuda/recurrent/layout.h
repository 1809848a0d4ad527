#pragma once

#include <string>
#include <vector>

#include "base/dtype.h"
#include "cuda/function.h"
#include "cuda/gpu.h"
#include "cuda/recurrent/tiling.cuh"
#include "cuda/stream.h"

namespace treadle::core::cuda::recurrent {

// One way to run a persistent kernel: its team, and where each of its matrices lives.
struct Layout {
  CellTiling tiling;
  std::vector<Matrix> matrices;
  int shared_bytes = 0;

  // Decides how much of each matrix stays in registers and in shared memory, earlier matrices first, given what the
  // rest of the kernel takes of both. False if even that does not fit.
  bool place(int other_registers, int other_pieces, const Gpu& gpu);

  // `teams` teams in one launch.
  Launch launch(int64_t teams) const;
  // With TILING and ELEMENT, for team.cuh.
  Source source(std::string file, Precision precision) const;
};

// A matrix of `gates` rows for each of `groups` units a thread, over an operand of `width` elements.
Matrix matrix_for(const CellTiling& tiling, int groups, int gates, int width);

// The type of the weights and operands.
DType element_type(const CellTiling& tiling, Precision precision);

// The tilings that this GPU and precision allow, with one block and one tile, which the caller goes on to vary.
std::vector<CellTiling> block_tilings(const Gpu& gpu, Precision precision);
// 1 without clusters.
int largest_cluster(const Gpu& gpu);

std::string initializer(const Matrix& matrix);
// "cluster of 16, 8 rows, tensor cores", for profiles.
std::string to_string(const CellTiling& tiling);

}  // namespace treadle::core::cuda::recurrent
