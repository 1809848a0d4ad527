#pragma once

#include "calibration/rewrite.h"

namespace treadle::core::calibration {

// Measures how far a choice of quantised layers takes a model's outputs from its own in float32. An output that is no
// float, or whose size depends on the data, is judged by the floats that it is made from.
class ErrorMeter {
 public:
  // The model must outlive it.
  ErrorMeter(const Model& model, std::vector<Sample> samples, int threads);

  // Of the worst output, over all the samples: the norm of the error over that of the answers' deviation from their
  // mean.
  double measure(const Choices& choices) const;

 private:
  Model with_choices(const Choices& choices) const;

  const Model& model_;
  std::vector<Sample> samples_;
  int threads_;
  std::vector<std::vector<Tensor>> answers_;  // by sample
};

}  // namespace treadle::core::calibration
