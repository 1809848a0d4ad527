#pragma once

#include "api/batch_plans.h"
#include "api/runner.h"

// Moving calls into a padded batch, and their results out of it.
namespace treadle::api {

struct Batch {
  const BatchPlan& plan;
  BatchSizes::Values sizes;
  std::vector<const std::vector<Tensor>*> calls;
  std::span<const BatchSizes::Values* const> call_sizes;
};

// A batch's inputs, where the engine computes, and its lengths, on the host.
struct BatchBuffers {
  std::vector<core::Buffer> inputs;
  core::Buffer lengths;
};

// Gives the runner the batch's inputs and lengths.
void gather_inputs(const Batch& batch, Runner& runner, BatchBuffers& buffers);
// After the run is queued: by call, its part of each result. They are complete once the runner has been waited for,
// and must last until then. They lie where `caller` wants them, and the parts of one result share a block.
std::vector<std::vector<Tensor>> scatter_results(const Batch& batch, Runner& runner, const Runner& caller);

}  // namespace treadle::api
