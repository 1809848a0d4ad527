#pragma once

#include "ir/model.h"

namespace treadle::core::vision {

// What CtcSearch::greedy needs of each step, as a model, so that a GPU sends back two numbers in place of all the
// scores. From [steps, classes] it gives float32 [steps, 2]: the likeliest allowed class, and its log-probability.
Model likeliest_classes(DType scores, const std::vector<bool>& is_allowed);

}  // namespace treadle::core::vision
