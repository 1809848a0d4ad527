#pragma once

#include "api/batch_sizes.h"
#include "api/compiled.h"

namespace treadle::api {

// One way to join a model's calls.
struct BatchPlan {
  BatchSizes sizes;
  std::vector<int> row_axes;
  // Both are null if the model runs as it is.
  std::shared_ptr<Compiled> batched, rest;
};

// Worked out on first use, and shared by all of an engine's contexts. Thread-safe.
class BatchPlans {
 public:
  // Null if the model has no such plan.
  const BatchPlan* for_equal_sizes(const Compiled& compiled);
  const BatchPlan* for_unequal_sizes(const Compiled& compiled);

 private:
  std::once_flag has_equal_, has_unequal_;
  std::optional<BatchPlan> equal_, unequal_;
};

}  // namespace treadle::api
