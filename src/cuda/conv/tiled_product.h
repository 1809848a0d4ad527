#pragma once

#include <optional>

#include "cuda/conv/layer.h"
#include "cuda/conv/tiling.h"

namespace treadle::cuda {

// How a product's operands lie in memory.
struct ProductLayout {
  bool gather = false;  // 16 bytes of a row of x are not always together and aligned
  bool packed = true;   // the weights are from pack_weights()
  int64_t columns = 0;  // of the output, per batch; 0 if they vary
};

// The kernel of product.cuh, in every tiling that may suit some size.
class TiledProduct {
 public:
  TiledProduct(const Numerics& numerics, const ProductLayout& layout, Target& target);

  // Takes arguments that are complete but for the tiling's.
  void launch(CudaStream& stream, ProductArgs args) const;
  std::string describe(const ProductArgs& args) const;

 private:
  ProductSize size_of(const ProductArgs& args) const;
  Plan plan(const ProductSize& size) const;

  const Gpu& gpu_;
  Unit unit_;
  int step_depth_;
  int64_t pool_size_;
  bool packed_;
  std::vector<Tiling> tilings_;
  std::vector<const Function*> functions_;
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
PackedWeights pack_weights(const Tensor& weights, int64_t groups, bool depth_first, const Numerics& numerics,
                           Target& target);

}  // namespace treadle::cuda
