#pragma once

#include <string>

#include "cuda/function.h"

namespace treadle::core::cuda::recurrent {

// As activation_code(), with team.cuh's shorter forms of the two functions that cells are made of.
inline std::string step_activation_code(const Activation& activation, const std::string& argument) {
  if (activation.function == Unary::Sigmoid) return "step_math::sigmoid(" + argument + ")";
  if (activation.function == Unary::Tanh) return "step_math::tanh(" + argument + ")";
  return activation_code(activation, argument);
}

}  // namespace treadle::core::cuda::recurrent
