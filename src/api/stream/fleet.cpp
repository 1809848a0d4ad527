// A call of a fleet.
#include "api/stream/fleet.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "api/stream/regroup.h"

namespace treadle::api {
namespace {

core::PlacedView view_of(std::vector<char*>& addresses) {
  return {{DType::i64, {std::ssize(addresses)}, addresses.data()}};
}

}  // namespace

Fleet::Fleet(Stepper& stepper) : stepper_(stepper) {
  if (stepper.plan->batch && stepper.plan->batch->has_records) records_.emplace(stepper);
}

// Rows are taken apart before any graph has seen them, so their sizes are checked here.
void Fleet::check_rows(Inputs inputs, Ids ids) const {
  const StreamPlan& plan = *stepper_.plan;
  require(!ids.empty(), "expected an id for each row, found none");
  require(plan.batch || ids.size() == 1,
          "found {} ids, but the model takes one a call: its batch size is fixed, or its rows depend on each other",
          ids.size());
  const int64_t length = stepper_.length_of(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_absent(inputs[i])) continue;
    const Port& port = stepper_.whole->inputs[i];
    const core::View given = Access::view(inputs[i]);
    const int axis = plan.batch ? plan.batch->inputs[i] : -1, time_axis = plan.split.input_time_axes[i];
    require(!port.type.shape || std::ssize(*port.type.shape) == given.rank(),
            "the input '{}' has the wrong rank: expected {}, found {}", port.name, port.type, given);
    require(axis < 0 || given.shape[axis] == std::ssize(ids),
            "found {} ids for the input '{}', {}, whose rows are axis {}", ids.size(), port.name, given, axis);
    require(time_axis < 0 || given.shape[time_axis] == length, "the input '{}', {}, does not have the others' {} steps",
            port.name, given, length);
  }
}

void Fleet::enrol(Ids ids, Ids lengths, int64_t longest) {
  ++calls_;
  // In a loop of their own, the lookups' cache misses overlap.
  found_.resize(ids.size());
  for (size_t row = 0; row < ids.size(); ++row) {
    const auto found = members_.find(ids[row]);
    found_[row] = found == members_.end() ? nullptr : &found->second;
  }
  for (size_t row = 0; row < ids.size(); ++row) {
    const int64_t length = lengths.empty() ? longest : lengths[row];
    require(length >= 0 && length <= longest, "the length of stream {} is {}, but the inputs have {} steps", ids[row],
            length, longest);
    const bool is_new = found_[row] == nullptr;
    Member& member = is_new ? members_[ids[row]] : *found_[row];
    require(member.last_call != calls_, "the id {} is given twice in one call", ids[row]);
    member.last_call = calls_;
    turns_.push_back({&member, is_new, length});
    if (is_new && records_) member.record = records_->take();
    if (is_new && !records_) member.sequence = std::make_unique<Sequence>(stepper_);
  }
}

std::span<const Tensor> Fleet::run(Inputs inputs, Ids ids, Ids lengths) {
  check_rows(inputs, ids);
  require(lengths.empty() || lengths.size() == ids.size(), "found {} lengths for {} ids", lengths.size(), ids.size());
  const int64_t longest = stepper_.length_of(inputs);
  require(lengths.empty() || std::ranges::max(stepper_.plan->split.input_time_axes) >= 0,
          "lengths are given, but no input has a dynamic dimension for time");
  turns_.clear();
  std::span<const Tensor> outputs;
  try {
    enrol(ids, lengths, longest);
    outputs = run_turns(inputs, longest);
  } catch (...) {
    roll_back(ids);
    throw;
  }
  commit(ids);
  return outputs;
}

std::span<const Tensor> Fleet::run_turns(Inputs inputs, int64_t longest) {
  const core::streaming::Split& split = stepper_.plan->split;
  const auto kind_of = [&](const Turn& turn) {
    return std::pair(turn.length, split.schedule.phase(turn.member->position));
  };
  const std::pair whole_chunk(longest, kind_of(turns_[0]).second);
  if (records_ && std::ranges::all_of(turns_, [&](const Turn& turn) { return kind_of(turn) == whole_chunk; })) {
    all_rows_.resize(turns_.size());
    std::iota(all_rows_.begin(), all_rows_.end(), 0);
    const std::span<const Tensor> outputs = run_batch(inputs, all_rows_);
    output_lengths_.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i)
      output_lengths_[i].assign(turns_.size(),
                                split.output_time_axes[i] < 0 ? 1 : outputs[i].shape()[split.output_time_axes[i]]);
    return outputs;
  }

  std::map<std::pair<int64_t, int64_t>, std::vector<int>> groups;
  for (int row = 0; row < std::ssize(turns_); ++row)
    groups[records_ ? kind_of(turns_[row]) : std::pair(turns_[row].length, int64_t{row})].push_back(row);
  Regrouping regrouping(stepper_, inputs, std::ssize(turns_));
  for (const auto& [kind, rows] : groups) {
    const std::vector<Tensor> own = regrouping.select(rows, kind.first);
    regrouping.add_outputs(rows,
                           records_ ? run_batch(own, rows) : turns_[rows[0]].member->sequence->run(stepper_, own));
  }
  joined_ = regrouping.join(output_lengths_);
  return joined_;
}

// The next states go to spare records, so that a later failure can still leave every stream as it was.
std::span<const Tensor> Fleet::run_batch(Inputs inputs, const std::vector<int>& rows) {
  auto& [from, to] = addresses_;
  from.clear();
  to.clear();
  if (std::ranges::any_of(rows, [&](int row) { return turns_[row].is_new; })) {
    for (const int row : rows) to.push_back(turns_[row].is_new ? turns_[row].member->record : nullptr);
    const std::vector<Tensor> given = stepper_.with_initial_states(inputs);
    stepper_.start(given, std::array{view_of(to)}).context.wait();
    to.clear();
  }
  for (const int row : rows) {
    turns_[row].next_record = records_->take();
    from.push_back(turns_[row].member->record);
    to.push_back(turns_[row].next_record);
  }
  const Turn& first = turns_[rows[0]];
  Runner& step =
      stepper_.step(inputs, {first.member->position, first.length}, std::array{view_of(from), view_of(to)}, true);
  const size_t count = stepper_.whole->outputs.size();
  flags_.resize(rows.size());
  step.context.copy_later({{DType::boolean, {std::ssize(rows)}, flags_.data()}}, step.context.result(count));
  const std::span<const Tensor> outputs = step.results(count);
  for (size_t i = 0; i < rows.size(); ++i) turns_[rows[i]].is_finite = flags_[i] == 0;
  return outputs;
}

void Fleet::commit(Ids ids) {
  turned_.clear();
  for (size_t row = 0; row < turns_.size(); ++row) {
    Turn& turn = turns_[row];
    Member& member = *turn.member;
    member.position += turn.length;
    if (records_) {
      records_->give_back(std::exchange(member.record, turn.next_record));
    } else {
      member.sequence->commit();
      turn.is_finite = is_finite(member.sequence->save(stepper_));
    }
    if (turn.is_finite && !non_finite_.empty()) non_finite_.erase(ids[row]);
    if (!turn.is_finite && non_finite_.insert(ids[row]).second) turned_.push_back(ids[row]);
  }
}

void Fleet::roll_back(Ids ids) {
  for (size_t row = 0; row < turns_.size(); ++row) {
    if (turns_[row].next_record) records_->give_back(turns_[row].next_record);
    if (turns_[row].is_new) erase(ids[row]);
  }
}

}  // namespace treadle::api
