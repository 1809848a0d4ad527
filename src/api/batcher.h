#pragma once

#include <array>

#include "api/batch_copies.h"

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

  // Where a batch runs. A GPU has two, so that one batch's copies and short kernels overlap another's work.
  struct Lane {
    std::unique_ptr<Runner> padded;  // made on first use
    BatchBuffers buffers;
    // Of the batch that is under way, if any.
    Runner* runner = nullptr;
    const BatchPlan* plan = nullptr;
    Indices members;
    std::vector<Call> parts;
  };

  void run_job(Job& job, bool may_pad);
  void run_planned(Job& job, const BatchPlan& plan, const Indices& indices);
  void run_alone(Job& job, size_t index);
  // False, with nothing done, if the calls cannot run together after all.
  bool start(Job& job, Lane& lane, const BatchPlan& plan, const Indices& indices,
             std::span<const BatchSizes::Values* const> sizes);
  // Waits for the lane's batch, if it has one. False if that failed.
  static bool wait(Lane& lane);
  void finish(Job& job, Lane& lane);
  Runner& runner_for(std::unique_ptr<Runner>& kept, const std::shared_ptr<Compiled>& compiled);

  Runner& runner_;
  std::unique_ptr<Runner> rest_;
  std::array<Lane, 2> lanes_;
  Lane own_lane_;  // for batches that runner_ takes as they are
};

}  // namespace treadle::api
