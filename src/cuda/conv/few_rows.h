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

  // `norm` may be null. Its scale and shift are not applied.
  FewRowsGemm(const Numerics& numerics, int64_t depth, int64_t columns, const RowNorm* norm, Target& target);

  void launch(CudaStream& stream, const GemmArgs& gemm) const;

 private:
  float epsilon_;
  int tiles_;
  Launch shape_;
  const Function *eight_rows_, *sixteen_rows_;
};

}  // namespace treadle::core::cuda
