#pragma once

#include "cuda/conv/layer.h"
#include "cuda/ops/row_norm.h"

namespace treadle::core::cuda {

// The kernel of few_rows.cuh, for a matrix of up to kFewRows rows and weights from pack_weights().
class FewRowsGemm {
 public:
  static bool suits(const Numerics& numerics, int64_t depth, const Gpu& gpu);
  // Whether it can also normalise rows of this depth.
  static bool can_normalize(int64_t depth);

  FewRowsGemm(const Numerics& numerics, int64_t depth, int64_t columns, const RowNorm* norm, Target& target);

  void launch(CudaStream& stream, const GemmArgs& gemm) const;

 private:
  const RowNorm* norm_;  // may be null
  Launch shape_;
  const Function* function_;
};

}  // namespace treadle::core::cuda
