#pragma once

#include "cuda/ops/quantize.h"
#include "cuda/ops/row_norm.cuh"
#include "cuda/stream.h"
#include "cuda/target.h"
#include "ir/builder.h"

namespace treadle::core::cuda {

// A LayerNorm over a last axis of a fixed size, whose scale and bias are constants. Its node has the input x, and the
// attributes "scale", "shift", "epsilon", "rms", "to" and "levels". With levels, a second output is the first one
// quantised.
struct RowNorm {
  static constexpr OpHandle kOp{"RowNorm"};

  // Null if the LayerNorm is not of this kind.
  static Node* add(Builder& b, const Node& layer_norm, Value* x, DType to, const std::optional<Quantization>& levels);

  // It stores floats only if there is a type `y`.
  RowNorm(const Attrs& attrs, DType x, std::optional<DType> y, Target& target);
  void launch(CudaStream& stream, const void* x, void* y, int64_t rows, void* bytes = nullptr) const;

  int64_t width;
  bool is_centred;
  float epsilon;
  const float *scale, *shift;

 private:
  ByteScale levels_;
  int lanes_;
  int multiprocessors_;
  const Function* function_;
};

}  // namespace treadle::core::cuda
