#include "api/stream/sequence.h"

namespace treadle::api {

Sequence::Sequence(const Stepper& stepper) : is_on_gpu_(stepper.whole->is_on_gpu()) {
  for (int side = 0; side < 2; ++side) {
    views_[side].resize(stepper.plan->split.states.size());
    while (buffers_[side].size() < views_[side].size()) buffers_[side].emplace_back(stepper.whole->engine.memory());
  }
}

void Sequence::store(core::Context& context, int side, size_t index, const core::PlacedView& value) {
  views_[side][index] = {{value.dtype, value.shape, buffers_[side][index].reserve(value.bytes())}, is_on_gpu_};
  context.copy_later(views_[side][index], value);
}

std::span<const Tensor> Sequence::run(Stepper& stepper, Inputs inputs, bool has_ended) {
  const std::vector<core::streaming::StateInfo>& states = stepper.plan->split.states;
  const int64_t length = stepper.length_of(inputs);
  if (!has_started_) {
    const std::vector<Tensor> given = stepper.with_initial_states(inputs);
    core::Context& start = stepper.start(given).context;
    for (size_t i = 0; i < states.size(); ++i) store(start, current_, i, start.result(i));
    start.wait();
    if (caches) caches->start(stepper, views_[current_]);
    position_ = 0;
  }
  Runner& step =
      caches ? caches->step(stepper, inputs, views_[current_])
             : stepper.step(inputs, {position_, length, has_ended}, views_[current_], false, buffers_[1 - current_]);
  for (size_t i = 0; i < states.size(); ++i)
    if (!is_cached(i)) store(step.context, 1 - current_, i, step.context.result(states[i].output));
  const std::span<const Tensor> outputs = step.results(stepper.whole->outputs.size());
  next_position_ = position_ + length;
  return outputs;
}

void Sequence::commit() {
  current_ = 1 - current_;
  position_ = next_position_;
  has_started_ = true;
  if (caches) caches->commit();
}

core::streaming::SavedState Sequence::save(Stepper& stepper) const {
  core::streaming::SavedState state{position_};
  for (size_t i = 0; i < states().size(); ++i)
    state.tensors.push_back(is_cached(i) ? caches->snapshot()(i) : stepper.to_host(states()[i]));
  return state;
}

void Sequence::restore(Stepper& stepper, const core::streaming::SavedState& state) {
  for (size_t i = 0; i < state.tensors.size(); ++i) store(stepper.copier(), 1 - current_, i, {state.tensors[i]});
  stepper.copier().wait();
  if (caches) caches->start(stepper, views_[1 - current_]);
  next_position_ = state.position;
  commit();
}

}  // namespace treadle::api
