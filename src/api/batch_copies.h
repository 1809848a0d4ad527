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

// Where a call's outputs go: on the GPU if any of its inputs is.
Place place_of(std::span<const Tensor> inputs);

// Gives the runner the batch's inputs and lengths, in `buffers`. `staging` is for what passes through the host.
void gather_inputs(const Batch& batch, Runner& runner, std::vector<core::Buffer>& buffers, core::Buffer& staging);
// After the run: by call, its part of each result, in memory from `owner`.
std::vector<std::vector<Tensor>> scatter_results(const Batch& batch, Runner& runner, Compiled& owner,
                                                 core::Buffer& staging);

}  // namespace treadle::api
