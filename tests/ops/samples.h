#pragma once

#include "support/models.h"

namespace treadle::core::test {

// One valid use of an op. An empty tensor stands for an absent input.
struct Sample {
  std::string_view op;
  std::vector<Tensor> inputs;
  Attrs attrs = {};

  // The node alone. Its size inputs and scalars are constants, and the other inputs are the model's.
  Model model() const;
  std::vector<Tensor> arguments() const;
  // What the reference kernel gives.
  std::vector<Tensor> outputs() const;
};

// Every op that has an axis rule or a decomposition needs a row in samples.cpp. The seed picks the data and the
// windows.
std::vector<Sample> op_samples(uint64_t seed);

}  // namespace treadle::core::test
