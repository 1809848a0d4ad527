#pragma once

#include <array>

#include "api/compiled.h"
#include "lower/caches.h"
#include "streaming/batch.h"
#include "streaming/state_file.h"

namespace treadle::api {

// How a model streams: its parts, compiled on first use. All the streams of an engine share it. Thread-safe.
class StreamPlan {
 public:
  enum Part : uint8_t { kStart, kStep, kSteadyStep, kCachedStep, kSingleStep, kPartCount };

  // `step` is given where the model runs as it is. It owns the plan.
  StreamPlan(const Compiled& whole, core::streaming::Split split, Compiled* step = nullptr);

  // `in_records` asks for the form that keeps the states in records; see streaming/batch.h.
  std::shared_ptr<Compiled> compiled(Part part, bool in_records);
  // Whether kSingleStep exists: on a GPU that makes one kernel of it. See streaming/single_step.h.
  bool has_single_step();
  const core::Model& step() const { return whole_step_ ? whole_step_->model() : split.step; }
  // Throws unless the tensors could be this model's states.
  void check(const core::streaming::SavedState& state) const;

 private:
  Compiled* const whole_step_;
  Options options_;
  std::mutex mutex_;
  std::once_flag has_tried_single_step_;
  std::optional<core::Model> single_step_;
  std::array<std::array<std::shared_ptr<Compiled>, 2>, kPartCount> parts_;

 public:
  const core::streaming::Split split;
  const std::optional<core::streaming::Batch> batch;
  const uint64_t fingerprint;
  // The step again, if some of its states are key-value caches. Set before the plan is shared.
  std::optional<core::lower::CachedModel> cached;
};

// Throws the reason if the model cannot be streamed exactly.
std::shared_ptr<StreamPlan> plan_stream(const Compiled& whole);
// For a model that runs as it is, with each of these outputs as its input on the next call.
std::shared_ptr<StreamPlan> plan_tied_stream(Compiled& whole, const Ties& ties);

}  // namespace treadle::api
