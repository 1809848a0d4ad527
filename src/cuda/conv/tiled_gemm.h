#pragma once

#include "cuda/conv/layer.h"
#include "cuda/conv/tiling.h"

namespace treadle::core::cuda {

// What is known of a GEMM when the model is loaded.
struct GemmForm {
  // 0 for a size that varies. Each is per batch.
  int64_t pixels = 0, columns = 0, depth = 0;
  int64_t batches = 1;
  bool gather = false;     // 16 bytes of a row of x are not always together and aligned
  bool packed = true;      // the weights are from pack_weights()
  bool is_matrix = false;  // x is one row-major matrix
  int parts = 0;           // x is joined from this many images
  bool timed = false;      // every size is fixed, and the owner will call choose_by_timing()
};

// The kernel of gemm.cuh, in the tilings that may suit its sizes.
class TiledGemm {
 public:
  TiledGemm(const Numerics& numerics, const GemmForm& form, Target& target);

  // Takes arguments that are complete but for the tiling's.
  void launch(CudaStream& stream, const GemmArgs& given) const;
  std::string describe(const GemmArgs& args) const;

  Unit unit() const { return unit_; }

  // Whether there are close plans, and no earlier timing of them to go by.
  bool needs_timing() const { return plans_.size() > 1; }
  void choose_by_timing(CudaStream& stream, const GemmArgs& args, Target& target);

 private:
  GemmSize measure(int64_t pixels, int64_t columns, int64_t depth, int64_t batches) const;
  GemmSize measure(const GemmArgs& args) const;
  Plan plan(const GemmSize& size) const;
  std::string name_of(const Tiling& tiling, int splits) const;
  std::string timing_key() const;
  void keep_recalled_plan(std::span<const Tiling> tilings, const Target& target);
  void consider_close_plans(std::span<const Tiling> all, const Target& target);

  const Gpu& gpu_;
  Numerics numerics_;
  GemmForm form_;
  Unit unit_;
  bool uses_tma_;
  std::vector<Tiling> tilings_;
  std::vector<const Function*> functions_;
  std::vector<Plan> plans_;  // for fixed sizes: the first is the one in use
  int forced_splits_ = 0;
};

// Elements per 16 bytes of a row in shared memory.
inline int chunk_depth(const Numerics& numerics) { return 16 / size_of(numerics.operand()); }

// x as a row-major matrix.
void set_matrix(GemmArgs& args, int64_t rows, int64_t depth, DType dtype);

// Weights as stages hold them: [group][step][column][128 swizzled bytes].
struct PackedWeights {
  const void* data;
  int64_t group_stride;  // in elements
};

// `weights` is [groups * columns, depth...] or, if `depth_first`, [depth, columns].
PackedWeights pack_weights(const Tensor& weights, int64_t groups, bool depth_first, const Numerics& numerics, Unit unit,
                           Target& target);

}  // namespace treadle::core::cuda
