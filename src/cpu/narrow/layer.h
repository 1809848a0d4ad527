#pragma once

#include "cpu/conv/layer.h"
#include "cpu/narrow/matrix.h"
#include "lower/quantized.h"

// What the kernels of QuantizedConv and QuantizedDense share. A FusedConv or a Dense in bfloat16 is the same layer,
// with floats for operands and no scales.
namespace treadle::core::cpu {

class NarrowLayer : public CpuKernel {
 public:
  Use use(int input) const override;

 protected:
  NarrowLayer(const Node& node, Resources& resources);

  // x's parameters in this call. A constant scale is part of the epilogue, and counts as 1.
  Levels input_levels(const Call& call) const;
  // Starts to fetch what finish() will read and write there, so that memory works while the multipliers do.
  void prefetch_tile(const Call& call, Range rows, Range columns) const;
  // Applies the epilogue to some rows of the output, whose accumulators start at the first of `columns`.
  void finish(const Call& call, Out accumulators, Range rows, Range columns) const;

  NarrowRoutines narrow_;
  lower::QuantizedGemm gemm_;
  int64_t channels_;  // of the output
  NarrowEpilogue epilogue_;
};

// The weights of one group of the node, which are constant.
NarrowSource weights_of(const Node& node, const lower::QuantizedGemm& gemm, const Tensor& weights, int64_t group);

std::unique_ptr<Kernel> make_narrow_gemm(const Node& node, Resources& resources, const NarrowKernel& kernel);
// Null where the layer or the microkernel does not suit Winograd's algorithm.
std::unique_ptr<Kernel> make_word_winograd(const Node& node, Resources& resources, const NarrowKernel& kernel);
std::unique_ptr<Kernel> make_quantized_depthwise(const Node& node, Resources& resources);
std::unique_ptr<Kernel> make_weight_only_dense(const Node& node, Resources& resources);

}  // namespace treadle::core::cpu
