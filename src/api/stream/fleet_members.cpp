// A fleet's streams, one at a time: ending, dropping, saving and restoring them.
#include <algorithm>
#include <cmath>

#include "api/stream/fleet.h"
#include "api/stream/regroup.h"

namespace treadle::api {

std::span<const Tensor> Fleet::flush(Inputs inputs, Ids ids, std::span<const core::Shape> last_shapes) {
  require(std::set(ids.begin(), ids.end()).size() == ids.size(), "an id is given twice in one call");
  require(!ids.empty(), "expected an id for each row, found none");
  const std::optional<core::streaming::Batch>& batch = stepper_.plan->batch;
  Sequence sequence(stepper_);
  sequence.restore(stepper_, save(ids[0]));
  std::vector<Tensor> empty = stepper_.without_steps(inputs, sequence.states(), last_shapes);
  for (size_t i = 0; batch && i < empty.size(); ++i) {
    if (batch->inputs[i] < 0 || stepper_.plan->split.input_time_axes[i] < 0) continue;
    Shape shape = empty[i].shape();
    shape[batch->inputs[i]] = std::ssize(ids);
    empty[i] = Tensor(empty[i].dtype(), shape);
  }
  check_rows(empty, ids);
  Regrouping regrouping(stepper_, empty, std::ssize(ids));
  for (int row = 0; row < std::ssize(ids); ++row) {
    sequence.restore(stepper_, save(ids[row]));
    const std::vector<Tensor> own = regrouping.select({row}, 0);
    regrouping.add_outputs({row}, sequence.run(stepper_, own, true));
  }
  joined_ = regrouping.join(output_lengths_);
  for (const int64_t id : ids) erase(id);
  return joined_;
}

std::vector<int64_t> Fleet::ids() const {
  std::vector<int64_t> all;
  for (const auto& [id, member] : members_) all.push_back(id);
  std::ranges::sort(all);
  return all;
}

void Fleet::erase(int64_t id) {
  const auto member = members_.extract(id);
  if (member && member.mapped().record) records_->give_back(member.mapped().record);
  non_finite_.erase(id);
}

Fleet::SavedState Fleet::save(int64_t id) const {
  require(has(id), "there is no stream with the id {}", id);
  const Member& member = members_.at(id);
  return records_ ? SavedState{member.position, records_->read(member.record)} : member.sequence->save(stepper_);
}

void Fleet::check(const SavedState& state) const {
  stepper_.plan->check(state);
  if (records_) records_->check(state.tensors);
}

void Fleet::restore(int64_t id, const SavedState& state) {
  check(state);
  Member member{.position = state.position};
  if (records_) {
    member.record = records_->take();
    records_->write(member.record, state.tensors);
  } else {
    member.sequence = std::make_unique<Sequence>(stepper_);
    member.sequence->restore(stepper_, state);
  }
  erase(id);
  members_.emplace(id, std::move(member));
  if (!is_finite(state)) non_finite_.insert(id);
}

bool Fleet::is_finite(const SavedState& state) const {
  for (size_t i = 0; i < state.tensors.size(); ++i) {
    if (!stepper_.plan->split.states[i].is_finite || !core::is_float(state.tensors[i].dtype)) continue;
    if (!std::ranges::all_of(state.tensors[i].doubles(), [](double value) { return std::isfinite(value); }))
      return false;
  }
  return true;
}

}  // namespace treadle::api
