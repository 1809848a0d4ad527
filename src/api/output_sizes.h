#pragma once

#include "api/access.h"

namespace treadle::api {

// A model's output shapes as formulas of its input shapes. One thread at a time.
class OutputSizes {
 public:
  explicit OutputSizes(const core::Model& model);

  // As Context::output_shapes.
  std::vector<Shape> of(const std::vector<Shape>& input_shapes) const;
  // Whether a run on these inputs, which have been checked, is sure to give those types and shapes. Allocates nothing
  // once warm.
  bool foresee(std::span<const core::PlacedView> inputs, std::span<const Tensor> outputs);

 private:
  const core::Model& model_;
  // For each dimension of each output, up to the first output that depends on the data. The variables are the
  // dimensions of the inputs that have a rank, in order.
  std::vector<std::vector<core::Ints>> formulas_;
  core::Ints variables_;
};

}  // namespace treadle::api
