#include "api/stream/plan.h"

#include <algorithm>

#include "api/devices.h"
#include "lower/decompose.h"
#include "streaming/single_step.h"

namespace treadle::api {

namespace streaming = core::streaming;

StreamPlan::StreamPlan(const Compiled& whole, streaming::Split parts, Compiled* step)
    : whole_step_(step),
      options_(whole.options),
      split(std::move(parts)),
      batch(streaming::find_batch(split, this->step())),
      fingerprint(streaming::fingerprint(whole.model(), split, this->step())) {
  options_.device = whole.device;
}

std::shared_ptr<Compiled> StreamPlan::compiled(Part part, bool in_records) {
  if (whole_step_ && part == kStep && !in_records) return whole_step_->shared_from_this();
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Compiled>& compiled = parts_[part][in_records];
  if (compiled) return compiled;
  const core::Model& plain = part == kStart        ? split.start
                             : part == kStep       ? step()
                             : part == kCachedStep ? cached->model
                             : part == kSingleStep ? *single_step_
                                                   : *split.steady_step;
  core::Model model = !in_records      ? plain.clone()
                      : part == kStart ? streaming::start_in_records(split, *batch)
                                       : streaming::step_in_records(split, plain, *batch);
  // The CPU has already said once that it computes in fp32.
  if (options_.device != Device::cuda) model.precision = Precision::fp32;
  compiled = std::make_shared<Compiled>(std::move(model), options_);
  return compiled;
}

bool StreamPlan::has_single_step() {
  if (options_.device != Device::cuda) return false;
  std::call_once(has_tried_single_step_, [&] {
    std::optional<core::Model> model = streaming::single_step(split, step());
    if (!model) return;
    const core::Model lowered = model->clone();
    core::make_backend(Device::cuda, {.precision = model->precision})->lower(*lowered.graph);
    if (!core::lower::has_op(*lowered.graph, core::op::Loop)) single_step_ = std::move(model);
  });
  return single_step_.has_value();
}

void StreamPlan::check(const streaming::SavedState& state) const {
  require(state.tensors.size() == split.states.size(), "expected a state of {} tensors, found {}", split.states.size(),
          state.tensors.size());
  require(state.position >= 0 && state.position < std::numeric_limits<int64_t>::max() / 2,
          "the state has had {} steps, which cannot be", state.position);
  for (size_t i = 0; i < state.tensors.size(); ++i) {
    const core::Type& type = step().graph->param(split.states[i].input)->type;
    const core::Tensor& given = state.tensors[i];
    const auto fits = [](const core::Dim& dim, int64_t size) { return !dim.is_constant() || dim == size; };
    require(type.dtype == given.dtype && (!type.has_rank() || std::ranges::equal(type.dims(), given.shape, fits)),
            "expected {} for '{}', found {}", type, split.states[i].name, given);
  }
}

std::shared_ptr<StreamPlan> plan_stream(const Compiled& whole) {
  try {
    return std::make_shared<StreamPlan>(whole, streaming::split(whole.model()));
  } catch (const Error& error) {
    fail("the model cannot be streamed: {}", error.what());
  }
}

}  // namespace treadle::api
