#pragma once

#include "api/batch_plans.h"
#include "api/runner.h"

namespace treadle::api {

// Runs many calls on a Runner, in as few batches as pays. One thread at a time.
class Batcher {
 public:
  using Call = std::vector<Tensor>;

  explicit Batcher(Runner& runner) : runner_(runner) {}

  // As Context::run_many.
  std::vector<Call> run(std::span<const Call> calls, std::vector<std::string>* errors);

 private:
  struct Job;
  using Indices = std::vector<size_t>;

  void run_job(Job& job, bool may_pad);
  void run_planned(Job& job, const BatchPlan& plan, const Indices& indices);
  void run_alone(Job& job, size_t index);
  // False, with nothing done, if the calls cannot run together after all.
  bool run_together(Job& job, const BatchPlan& plan, const Indices& indices,
                    std::span<const BatchSizes::Values* const> sizes);
  void finish(Job& job, const BatchPlan& plan, const Indices& indices, std::span<const Call> parts);
  Runner& runner_for(std::unique_ptr<Runner>& kept, const std::shared_ptr<Compiled>& compiled);

  Runner& runner_;
  std::unique_ptr<Runner> batched_, rest_;
  std::vector<core::Buffer> padded_;
  core::Buffer staged_;
};

}  // namespace treadle::api
