#include <algorithm>

#include "api/stream/fleet.h"
#include "base/log.h"
#include "base/text.h"

namespace treadle {

using api::Access;
using api::require;
using core::streaming::SavedState;
using core::streaming::StreamId;

namespace {

void name_in_a_notice(Stream::Ids ids) {
  constexpr size_t kMostNamed = 10;
  std::vector<std::string> names;
  for (const int64_t id : ids.first(std::min(ids.size(), kMostNamed))) names.push_back(std::to_string(id));
  if (names.size() < ids.size()) names.push_back(fmt::format("and {} more", ids.size() - names.size()));
  core::notice(fmt::format("the state of stream {} is no longer finite; reset or restore it", core::joined(names)));
}

}  // namespace

struct Stream::State {
  State(std::shared_ptr<api::Compiled> whole, std::shared_ptr<api::StreamPlan> plan)
      : stepper(std::move(whole), std::move(plan)), own(stepper) {}

  const core::streaming::Split& split() const { return stepper.plan->split; }

  api::Fleet& fleet() { return by_id ? *by_id : by_id.emplace(stepper); }

  void note_shapes(std::span<const Tensor> inputs) {
    last_shapes.clear();
    for (const Tensor& input : inputs)
      last_shapes.push_back(api::is_absent(input) ? core::Shape() : Access::view(input).shape);
  }

  // The position is a last tensor, where results depend on it.
  std::vector<Tensor> to_tensors(const SavedState& state) const {
    std::vector<Tensor> tensors;
    for (const core::Tensor& tensor : state.tensors) tensors.push_back(api::to_public(tensor));
    if (split().schedule.needs_position()) tensors.push_back(Tensor::of({}, std::vector{state.position}));
    return tensors;
  }

  SavedState from_tensors(const std::vector<Tensor>& tensors) {
    const bool has_position = split().schedule.needs_position();
    const size_t count = split().states.size() + (has_position ? 1 : 0);
    require(tensors.size() == count, "expected a state of {} tensors, found {}", count, tensors.size());
    stepper.copier().follow(nullptr);
    SavedState state;
    for (const Tensor& tensor : tensors) state.tensors.push_back(stepper.to_host(Access::view(tensor)));
    if (has_position) {
      const core::Tensor position = state.tensors.back();
      require(position.dtype == DType::i64 && position.count() == 1, "expected an int64 for the position, found {}",
              position);
      state.position = position.get_int(0);
      state.tensors.pop_back();
    }
    stepper.plan->check(state);
    return state;
  }

  void save(const std::string& path, const std::vector<StreamId>& ids, std::string_view note) {
    core::streaming::write_state_file(path, stepper.plan->fingerprint, note, ids,
                                      [&](StreamId id) { return id ? fleet().save(*id) : own.save(stepper); });
  }

  // All the streams, or those wanted. None is touched before the whole file has been checked.
  std::string load(const std::string& path, const std::optional<std::set<int64_t>>& wanted) {
    const core::streaming::StateFile file(path, stepper.plan->fingerprint);
    std::set<int64_t> missing = wanted.value_or(std::set<int64_t>());
    file.for_each([&](StreamId id, const SavedState& state) {
      if (!id) return stepper.plan->check(state);
      fleet().check(state);
      missing.erase(*id);
    });
    if (!missing.empty()) api::fail("{} holds no stream with the id {}", path, *missing.begin());
    if (!wanted) reset();
    file.for_each([&](StreamId id, const SavedState& state) {
      if (id && (!wanted || wanted->contains(*id))) fleet().restore(*id, state);
      if (!id && !wanted) own.restore(stepper, state);
    });
    return std::string(file.note());
  }

  void reset() {
    own.reset();
    by_id.reset();
  }

  api::Stepper stepper;
  api::Sequence own;  // the stream with no id
  std::optional<api::Fleet> by_id;
  std::vector<core::Shape> last_shapes;  // of the inputs, for a flush
  std::function<void(Ids)> report_non_finite = name_in_a_notice;
};

Stream api::Access::stream(const std::shared_ptr<Compiled>& compiled, const std::map<std::string, std::string>& ties) {
  return Stream(std::make_unique<Stream::State>(compiled, compiled->stream_plan(ties)));
}

Stream::Stream(std::unique_ptr<State> state) : state_(std::move(state)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

std::span<const Tensor> Stream::run(std::span<const Tensor> inputs) {
  const std::span<const Tensor> outputs = state_->own.run(state_->stepper, inputs);
  state_->own.commit();
  state_->note_shapes(inputs);
  return outputs;
}

std::span<const Tensor> Stream::run(std::span<const Tensor> inputs, Ids ids, std::span<const int64_t> lengths) {
  state_->note_shapes(inputs);
  const std::span<const Tensor> outputs = state_->fleet().run(inputs, ids, lengths);
  if (const Ids turned = state_->fleet().turned(); !turned.empty()) state_->report_non_finite(turned);
  return outputs;
}

std::span<const int64_t> Stream::output_lengths(size_t output) const {
  require(state_->by_id && output < state_->by_id->output_lengths().size(), "no call with ids has given an output {}",
          output);
  return state_->by_id->output_lengths()[output];
}

std::span<const Tensor> Stream::flush(std::span<const Tensor> inputs) {
  State& s = *state_;
  require(s.own.has_started(), "there is nothing to flush: the stream has not run since it was reset");
  std::span<const Tensor> outputs;
  if (!s.split().runs_whole)
    outputs = s.own.run(s.stepper, s.stepper.without_steps(inputs, s.own.states(), s.last_shapes), true);
  s.own.reset();
  return outputs;
}

std::span<const Tensor> Stream::flush(std::span<const Tensor> inputs, Ids ids) {
  if (!state_->split().runs_whole) return state_->fleet().flush(inputs, ids, state_->last_shapes);
  reset(ids);
  return {};
}

int64_t Stream::delay() const { return state_->split().delay; }

StreamAxes Stream::axes() const {
  const core::streaming::Split& split = state_->split();
  const std::optional<core::streaming::Batch>& batch = state_->stepper.plan->batch;
  StreamAxes axes;
  for (size_t i = 0; i < split.input_time_axes.size(); ++i)
    axes.inputs.push_back({split.input_time_axes[i], batch ? batch->inputs[i] : -1, split.is_initial[i]});
  for (size_t i = 0; i < split.output_time_axes.size(); ++i)
    axes.outputs.push_back({split.output_time_axes[i], batch ? batch->outputs[i] : -1});
  return axes;
}

std::vector<size_t> Stream::keep_caches_in_place() {
  require(!state_->own.has_started(), "caches can be kept in place only before a stream's first call");
  std::vector<size_t> outputs;
  if (!state_->stepper.plan->cached) return outputs;
  state_->own.caches.emplace(state_->stepper);
  for (const core::lower::Tie& tie : state_->stepper.plan->cached->caches) outputs.push_back(tie.output);
  return outputs;
}

std::function<Tensor(size_t)> Stream::cache_reader() const {
  require(state_->own.caches && state_->own.has_started(), "no call has kept caches in place");
  return [plan = state_->stepper.plan, read = state_->own.caches->snapshot()](size_t output) {
    const auto& states = plan->split.states;
    const auto cache = std::ranges::find(plan->cached->caches, output, &core::lower::Tie::output);
    require(cache != plan->cached->caches.end(), "output {} is not a cache that is kept in place", output);
    return api::to_public(
        read(std::ranges::find(states, cache->input, &core::streaming::StateInfo::input) - states.begin()));
  };
}

void Stream::reset() { state_->reset(); }

void Stream::reset(Ids ids) {
  for (size_t i = 0; state_->by_id && i < ids.size(); ++i) state_->by_id->erase(ids[i]);
}

std::vector<int64_t> Stream::ids() const { return state_->by_id ? state_->by_id->ids() : std::vector<int64_t>(); }

std::vector<int64_t> Stream::non_finite() const {
  if (!state_->by_id) return {};
  return {state_->by_id->non_finite().begin(), state_->by_id->non_finite().end()};
}

void Stream::on_non_finite(std::function<void(Ids)> report) {
  state_->report_non_finite = report ? std::move(report) : name_in_a_notice;
}

std::vector<std::string> Stream::state_names() const {
  std::vector<std::string> names;
  for (const core::streaming::StateInfo& state : state_->split().states) names.push_back(state.name);
  if (state_->split().schedule.needs_position()) names.emplace_back("the position");
  return names;
}

std::vector<Tensor> Stream::state() const {
  return state_->own.has_started() ? state_->to_tensors(state_->own.save(state_->stepper)) : std::vector<Tensor>();
}

std::vector<Tensor> Stream::state(int64_t id) const {
  return state_->by_id && state_->by_id->has(id) ? state_->to_tensors(state_->by_id->save(id)) : std::vector<Tensor>();
}

void Stream::restore(const std::vector<Tensor>& state) {
  if (state.empty()) return state_->own.reset();
  state_->own.restore(state_->stepper, state_->from_tensors(state));
}

void Stream::restore(const std::vector<Tensor>& state, int64_t id) {
  if (state.empty()) return reset({&id, 1});
  state_->fleet().restore(id, state_->from_tensors(state));
}

void Stream::save(const std::string& path, std::string_view note) const {
  const std::vector<int64_t> known = ids();
  std::vector<StreamId> all(known.begin(), known.end());
  if (state_->own.has_started()) all.emplace_back();
  state_->save(path, all, note);
}

void Stream::save(const std::string& path, Ids ids, std::string_view note) const {
  state_->save(path, {ids.begin(), ids.end()}, note);
}

std::string Stream::load(const std::string& path) { return state_->load(path, std::nullopt); }
std::string Stream::load(const std::string& path, Ids ids) {
  return state_->load(path, std::set(ids.begin(), ids.end()));
}

void Stream::cancel_when(std::function<bool()> should_stop) { state_->stepper.cancel_when(std::move(should_stop)); }

}  // namespace treadle
