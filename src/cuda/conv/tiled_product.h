#pragma once

#include "cuda/conv/layer.h"
#include "cuda/conv/tiling.h"

namespace treadle::core::cuda {

// What is known of a product when the model is loaded.
struct ProductForm {
  // 0 for a size that varies. Each is per batch.
  int64_t pixels = 0, columns = 0, depth = 0;
  int64_t batches = 1;
  bool gather = false;  // 16 bytes of a row of x are not always together and aligned
  bool packed = true;   // the weights are from pack_weights()
  bool timed = false;   // every size is fixed, and the owner will call choose_by_timing()
};

// The kernel of product.cuh, in the tilings that may suit its sizes.
class TiledProduct {
 public:
  TiledProduct(const Numerics& numerics, const ProductForm& form, Target& target);

  // Takes arguments that are complete but for the tiling's.
  void launch(CudaStream& stream, ProductArgs args) const;
  std::string describe(const ProductArgs& args) const;

  Unit unit() const { return unit_; }

  // Whether there are close plans, and no earlier timing of them to go by.
  bool needs_timing() const { return plans_.size() > 1; }
  void choose_by_timing(CudaStream& stream, const ProductArgs& args, Target& target);

 private:
  ProductSize measure(int64_t pixels, int64_t columns, int64_t depth, int64_t batches) const;
  ProductSize measure(const ProductArgs& args) const;
  Plan plan(const ProductSize& size) const;
  std::string name_of(const Tiling& tiling, int splits) const;
  std::string timing_key() const;
  void keep_recalled_plan(std::span<const Tiling> tilings, const Target& target);
  void consider_close_plans(std::span<const Tiling> all, const Target& target);

  const Gpu& gpu_;
  Numerics numerics_;
  ProductForm form_;
  Unit unit_;
  std::vector<Tiling> tilings_;
  std::vector<const Function*> functions_;
  std::vector<Plan> plans_;  // for fixed sizes: the first is the one in use
  int forced_splits_ = 0;
};

// Elements per 16 bytes of a row in shared memory.
inline int chunk_depth(const Numerics& numerics) { return 16 / size_of(numerics.operand()); }

// x as a row-major matrix.
void set_matrix(ProductArgs& args, int64_t rows, int64_t depth, DType dtype);

// Weights as stages hold them: [group][step][column][128 swizzled bytes].
struct PackedWeights {
  const void* data;
  int64_t group_stride;  // in elements
};

// `weights` is [groups * columns, depth...] or, if `depth_first`, [depth, columns].
PackedWeights pack_weights(const Tensor& weights, int64_t groups, bool depth_first, const Numerics& numerics, Unit unit,
                           Target& target);

}  // namespace treadle::core::cuda
