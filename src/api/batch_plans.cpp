#include "api/batch_plans.h"

namespace treadle::api {

const BatchPlan* BatchPlans::for_equal_sizes(const Compiled& compiled) {
  std::call_once(has_equal_, [&] {
    if (const auto batching = core::ragged::batch_equal_sizes(compiled.model()))
      equal_.emplace(BatchSizes(compiled.model(), *batching, compiled.is_on_gpu()), batching->row_axes);
  });
  return equal_ ? &*equal_ : nullptr;
}

const BatchPlan* BatchPlans::for_unequal_sizes(const Compiled& compiled) {
  std::call_once(has_unequal_, [&] {
    std::optional<core::ragged::Split> split = core::ragged::batch_unequal_sizes(compiled.model()).split;
    if (!split) return;
    unequal_.emplace(BatchSizes(compiled.model(), split->batching, compiled.is_on_gpu()), split->batching.row_axes,
                     compiled.compile_part(std::move(split->batched)),
                     split->rest ? compiled.compile_part(std::move(*split->rest)) : nullptr);
  });
  return unequal_ ? &*unequal_ : nullptr;
}

}  // namespace treadle::api
