#include "api/batcher.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace treadle::api {

struct Batcher::Job {
  explicit Job(std::span<const Call> calls) : calls(calls), outputs(calls.size()), errors(calls.size()) {}

  std::span<const Call> calls;
  std::vector<Call> outputs;
  std::vector<std::string> errors;
};

std::vector<Batcher::Call> Batcher::run(std::span<const Call> calls, std::vector<std::string>* errors) {
  // A call may read the runner's last outputs, which the first batch would overwrite.
  std::vector<Call> own(calls.begin(), calls.end());
  for (Call& call : own)
    for (Tensor& input : call)
      if (Access::holder(input) == &runner_) input = runner_.copy_of(Access::view(input), input.place());
  Job job(own);
  run_job(job, true);
  for (size_t i = 0; i < calls.size() && !errors; ++i) require(job.errors[i].empty(), "call {}: {}", i, job.errors[i]);
  if (errors) *errors = std::move(job.errors);
  return std::move(job.outputs);
}

void Batcher::run_job(Job& job, bool may_pad) {
  Compiled& compiled = *runner_.compiled;
  Indices all(job.calls.size());
  std::iota(all.begin(), all.end(), 0);
  const BatchPlan* plan = all.size() > 1 ? compiled.batch_plans().for_equal_sizes(compiled) : nullptr;
  if (may_pad && all.size() > 1) {
    // The padded form is compiled only once some calls need it.
    const auto first = plan ? plan->sizes.of_call(job.calls[0]) : std::nullopt;
    const auto is_like_first = [&](const Call& call) {
      const auto sizes = plan->sizes.of_call(call);
      return sizes && plan->sizes.are_alike(*sizes, *first);
    };
    if (!first || !std::ranges::all_of(job.calls, is_like_first))
      if (const BatchPlan* padded = compiled.batch_plans().for_unequal_sizes(compiled)) plan = padded;
  }
  if (!plan) {
    for (const size_t index : all) run_alone(job, index);
    return;
  }
  try {
    run_planned(job, *plan, all);
    for (Lane& lane : lanes_) finish(job, lane);
  } catch (...) {
    for (Lane& lane : lanes_) wait(lane);
    throw;
  }
}

void Batcher::run_planned(Job& job, const BatchPlan& plan, const Indices& indices) {
  std::vector<std::optional<BatchSizes::Values>> sizes;
  for (const size_t index : indices)
    if (!sizes.emplace_back(plan.sizes.of_call(job.calls[index]))) run_alone(job, index);
  const BatchPlan* unpadded =
      plan.batched ? runner_.compiled->batch_plans().for_equal_sizes(*runner_.compiled) : nullptr;
  const size_t lane_count = runner_.compiled->is_on_gpu() ? lanes_.size() : 1;
  size_t turn = 0;
  for (const Indices& group : plan.sizes.group(sizes)) {
    Indices members;
    std::vector<const BatchSizes::Values*> member_sizes;
    for (const size_t position : group) {
      members.push_back(indices[position]);
      member_sizes.push_back(&*sizes[position]);
    }
    const auto is_like_first = [&](const BatchSizes::Values* call) {
      return plan.sizes.are_alike(*call, *member_sizes[0]);
    };
    if (unpadded && std::ranges::all_of(member_sizes, is_like_first)) {
      run_planned(job, *unpadded, members);
      continue;
    }
    Lane& lane = plan.batched ? lanes_[turn++ % lane_count] : own_lane_;
    finish(job, lane);
    if (members.size() == 1 || !start(job, lane, plan, members, member_sizes))
      for (const size_t index : members) run_alone(job, index);
    finish(job, own_lane_);
  }
}

void Batcher::run_alone(Job& job, size_t index) {
  try {
    runner_.set_inputs(job.calls[index]);
    runner_.context.execute();
    Call outputs;
    for (size_t i = 0; i < runner_.compiled->outputs.size(); ++i)
      outputs.push_back(runner_.copy_of(runner_.context.result(i), runner_.place_for(job.calls[index])));
    runner_.context.wait();
    job.outputs[index] = std::move(outputs);
  } catch (const Error& error) {
    job.errors[index] = error.what();
  }
}

bool Batcher::start(Job& job, Lane& lane, const BatchPlan& plan, const Indices& indices,
                    std::span<const BatchSizes::Values* const> sizes) {
  std::optional<BatchSizes::Values> padded = plan.sizes.of_batch(sizes);
  if (!padded) return false;
  Batch batch{plan, std::move(*padded), {}, sizes};
  for (const size_t index : indices) batch.calls.push_back(&job.calls[index]);
  try {
    Runner& runner = plan.batched ? runner_for(lane.padded, plan.batched) : runner_;
    gather_inputs(batch, runner, lane.buffers);
    runner.context.enqueue();
    lane.parts = scatter_results(batch, runner, runner_);
    lane.runner = &runner;
  } catch (const Error&) {  // running them alone shows which call is to blame, if any is
    return false;
  }
  lane.plan = &plan;
  lane.members = indices;
  return true;
}

bool Batcher::wait(Lane& lane) {
  try {
    if (lane.runner) std::exchange(lane.runner, nullptr)->context.wait();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void Batcher::finish(Job& job, Lane& lane) {
  if (!lane.runner) return;
  const bool has_run = wait(lane);
  std::vector<Call> parts = std::move(lane.parts);
  Job rest(parts);
  if (has_run && lane.plan->rest) runner_for(rest_, lane.plan->rest).batcher().run_job(rest, false);
  for (size_t k = 0; k < parts.size(); ++k) {
    if (has_run && rest.errors[k].empty())
      job.outputs[lane.members[k]] = std::move(lane.plan->rest ? rest.outputs[k] : parts[k]);
    else
      run_alone(job, lane.members[k]);  // for an error in the model's own terms
  }
}

Runner& Batcher::runner_for(std::unique_ptr<Runner>& kept, const std::shared_ptr<Compiled>& compiled) {
  if (!kept) kept = std::make_unique<Runner>(compiled);
  kept->cancel_when(runner_.should_stop());
  return *kept;
}

}  // namespace treadle::api
