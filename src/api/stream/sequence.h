#pragma once

#include "api/stream/caches.h"

namespace treadle::api {

// The state of one stream, in tensors of its own whose sizes may change. They alternate between two sets of buffers, so
// that a call that fails has not touched them.
class Sequence {
 public:
  explicit Sequence(const Stepper& stepper);

  bool has_started() const { return has_started_; }
  std::span<const core::PlacedView> states() const { return views_[current_]; }
  // The outputs are complete on return. The new state counts only after commit().
  std::span<const Tensor> run(Stepper& stepper, Inputs inputs, bool has_ended = false);
  void commit();
  void reset() { has_started_ = false; }

  core::streaming::SavedState save(Stepper& stepper) const;
  // The plan must have checked it.
  void restore(Stepper& stepper, const core::streaming::SavedState& state);

  // If there are any, they stand for their states, which are then neither copied nor given as outputs.
  std::optional<Caches> caches;

 private:
  bool is_cached(size_t state) const { return caches && caches->holds(state); }
  void store(core::Context& context, int side, size_t index, const core::PlacedView& value);

  std::array<std::vector<core::Buffer>, 2> buffers_;
  std::array<std::vector<core::PlacedView>, 2> views_;
  int current_ = 0;
  int64_t position_ = 0, next_position_ = 0;
  bool is_on_gpu_, has_started_ = false;
};

}  // namespace treadle::api
