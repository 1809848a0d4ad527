#pragma once

#include "treadle/model.h"

namespace treadle {

// What a model's results are checked against: the tensors, if any are given, or else a run on another device.
struct Baseline {
  std::vector<Tensor> outputs;                          // none, or all in the model's order
  std::vector<std::pair<std::string, Tensor>> tensors;  // by the name of an output or of an interior tensor
  std::optional<Device> device;                         // cpu for a GPU, and otherwise reference
  Precision precision = Precision::fp32;
  std::optional<double> tolerance;  // on the error's norm over the answer's; by default, what rounding explains
};

struct Verdict {
  bool matches = false;
  // A line for each tensor; then the first node that diverges, overflows or gives NaN, with the remedy.
  std::string report;
};

// Of a model from Model::read, on host inputs in its order.
Verdict compare(Model model, std::span<const Tensor> inputs, const Options& options = {},
                const Baseline& baseline = {});

}  // namespace treadle
