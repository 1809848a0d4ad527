#include "api/stream/stepper.h"

#include <algorithm>

namespace treadle::api {
namespace {

// The sizes that tensors give to dynamic dimensions. The first to give one counts.
class KnownSizes {
 public:
  void note(const core::Type& type, const core::Shape& shape) {
    for (int axis = 0; type.has_rank() && axis < std::min(type.rank(), shape.rank()); ++axis)
      if (const std::optional<int64_t> symbol = type.dims()[axis].symbol_id()) sizes_.emplace(*symbol, shape[axis]);
  }
  void note(const core::Model& model, Inputs inputs) {
    for (size_t i = 0; i < inputs.size(); ++i)
      if (!is_absent(inputs[i])) note(model.graph->param(i)->type, Access::view(inputs[i]).shape);
  }

  // With no steps along `time_axis`. Nothing if a size is not known.
  std::optional<Tensor> zeros(const core::Type& type, int time_axis = -1) const {
    if (!type.has_rank()) return std::nullopt;
    Shape shape;
    for (const core::Dim& dim : type.dims()) {
      const bool is_time = std::ssize(shape) == time_axis;
      if (!is_time && !dim.is_constant() && !sizes_.contains(*dim.symbol_id())) return std::nullopt;
      shape.push_back(is_time ? 0 : dim.is_constant() ? dim.value() : sizes_.at(*dim.symbol_id()));
    }
    return Tensor(type.dtype, shape);
  }

 private:
  std::map<int64_t, int64_t> sizes_;
};

}  // namespace

bool is_absent(const Tensor& tensor) { return !tensor.data() && tensor.shape().size() == 1 && tensor.shape()[0] == 0; }

Stepper::Stepper(std::shared_ptr<Compiled> whole, std::shared_ptr<StreamPlan> plan)
    : whole(std::move(whole)), plan(std::move(plan)) {}

Runner& Stepper::runner(StreamPlan::Part part, bool in_records) {
  // A single step may still be writing the states that another part is about to read.
  std::optional<Runner>& single = runners_[StreamPlan::kSingleStep][0];
  if (single && part != StreamPlan::kSingleStep) single->context.wait();
  std::optional<Runner>& runner = runners_[part][in_records];
  if (!runner) runner.emplace(plan->compiled(part, in_records)).context.cancel_when(should_stop_);
  return *runner;
}

void Stepper::cancel_when(std::function<bool()> should_stop) {
  should_stop_ = std::move(should_stop);
  for (auto& forms : runners_)
    for (std::optional<Runner>& runner : forms)
      if (runner) runner->context.cancel_when(should_stop_);
}

core::Tensor Stepper::to_host(const core::PlacedView& view) {
  if (!view.on_device) return core::Tensor::copy_of(view);
  core::Tensor copy(view.dtype, view.shape);
  copier().copy({copy}, view);
  return copy;
}

Runner& Stepper::start(Inputs inputs, std::span<const core::PlacedView> addresses) {
  Runner& start = runner(StreamPlan::kStart, !addresses.empty());
  start.begin();
  for (const Tensor& input : inputs) start.add(input);
  for (const core::PlacedView& view : addresses) start.add(view);
  start.set_inputs();
  start.context.enqueue();
  return start;
}

bool Stepper::is_single_step(Inputs inputs, std::span<const core::PlacedView> states) const {
  if (!whole->is_on_gpu()) return false;
  const auto has_ones = [](const core::Value* port, const core::Shape& shape) {
    const auto fits = [](const core::Dim& dim, int64_t size) { return dim.is_constant() || size == 1; };
    return port->type.has_rank() && std::ranges::equal(port->dims(), shape, fits);
  };
  for (size_t i = 0; i < inputs.size(); ++i)
    if (!plan->split.is_initial[i] && !has_ones(whole->model().graph->param(i), Access::view(inputs[i]).shape))
      return false;
  for (size_t i = 0; i < states.size(); ++i)
    if (!has_ones(plan->step().graph->param(plan->split.states[i].input), states[i].shape)) return false;
  return plan->has_single_step();
}

void Stepper::begin_step(Runner& step, Inputs inputs, std::span<const core::PlacedView> states, bool maps_ports) const {
  const core::streaming::Split& split = plan->split;
  step.begin(maps_ports);
  size_t next_state = 0, added = 0;
  const auto add_states = [&] {
    for (; next_state < states.size() && split.states[next_state].input == added; ++added)
      step.add(states[next_state++]);
  };
  add_states();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (split.is_initial[i]) continue;
    step.add(inputs[i]);
    ++added;
    add_states();
  }
}

Runner& Stepper::step_with_caches(Inputs inputs, std::span<const core::PlacedView> states,
                                  std::span<const core::PlacedView> caches) {
  Runner& step = runner(StreamPlan::kCachedStep);
  begin_step(step, inputs, states);
  for (const core::PlacedView& view : caches) step.add(view);
  step.set_inputs();
  step.context.enqueue();
  return step;
}

Runner& Stepper::step(Inputs inputs, const Chunk& chunk, std::span<const core::PlacedView> states, bool in_records,
                      std::span<const core::Buffer> next_states) {
  const core::streaming::Split& split = plan->split;
  const bool is_steady =
      split.steady_step && !chunk.has_ended && split.schedule.is_steady(chunk.position, chunk.length);
  const bool is_single = !in_records && is_single_step(inputs, states);
  Runner& step = runner(is_single   ? StreamPlan::kSingleStep
                        : is_steady ? StreamPlan::kSteadyStep
                                    : StreamPlan::kStep,
                        in_records);
  begin_step(step, inputs, in_records ? states.first(0) : states, is_single);
  if (!is_steady) {
    split.schedule.cues(chunk.position, chunk.length, chunk.has_ended, cues_);
    for (const int64_t cue : cues_) step.add(core::PlacedView{{DType::u8, {0, cue}}, whole->is_on_gpu()});
  }
  for (size_t i = 0; in_records && i < states.size(); ++i) step.add(states[i]);
  step.set_inputs();
  for (size_t i = 0; i < next_states.size(); ++i)
    step.context.offer(split.states[i].output, next_states[i].data(), next_states[i].size());
  step.context.enqueue();
  return step;
}

int64_t Stepper::length_of(Inputs inputs) const {
  const std::vector<int>& axes = plan->split.input_time_axes;
  require(inputs.size() == axes.size(), "expected {} inputs, found {}", axes.size(), inputs.size());
  for (size_t i = 0; i < axes.size(); ++i)
    require(
        plan->split.is_initial[i] || !is_absent(inputs[i]) || whole->inputs[i].type.shape.value_or(Sizes()).size() == 1,
        "the input '{}', {}, is missing", whole->inputs[i].name, whole->inputs[i].type);
  for (size_t i = 0; i < axes.size(); ++i)
    if (axes[i] >= 0 && axes[i] < std::ssize(inputs[i].shape())) return inputs[i].shape()[axes[i]];
  return 1;
}

std::vector<Tensor> Stepper::with_initial_states(Inputs inputs) const {
  KnownSizes known;
  known.note(whole->model(), inputs);
  std::vector<Tensor> given(inputs.begin(), inputs.end());
  for (size_t i = 0; i < given.size(); ++i) {
    if (!plan->split.is_initial[i] || !is_absent(given[i])) continue;
    const std::optional<Tensor> zeros = known.zeros(whole->model().graph->param(i)->type);
    require(zeros.has_value(), "give '{}' on the first call: it is {}, and no other input tells its size",
            whole->inputs[i].name, whole->inputs[i].type);
    given[i] = *zeros;
  }
  return given;
}

std::vector<Tensor> Stepper::without_steps(Inputs given, std::span<const core::PlacedView> states,
                                           std::span<const core::Shape> last_shapes) const {
  const core::streaming::Split& split = plan->split;
  const core::Model& model = whole->model();
  std::vector<Tensor> inputs(given.begin(), given.end());
  if (given.empty()) inputs.resize(whole->inputs.size());
  require(inputs.size() == whole->inputs.size(), "expected {} inputs, found {}", whole->inputs.size(), inputs.size());
  KnownSizes known;
  known.note(model, inputs);
  for (size_t i = 0; i < states.size(); ++i)
    known.note(plan->step().graph->param(split.states[i].input)->type, states[i].shape);
  for (size_t i = 0; i < last_shapes.size(); ++i) known.note(model.graph->param(i)->type, last_shapes[i]);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = whole->inputs[i];
    const int axis = split.input_time_axes[i];
    if (split.is_initial[i]) continue;
    require(axis >= 0 || !is_absent(inputs[i]), "the input '{}', {}, does not change with time, so flush needs it too",
            port.name, port.type);
    if (axis < 0) continue;
    require(inputs[i].count() == 0, "flush takes no steps, but '{}' has some; run them first", port.name);
    const std::optional<Tensor> empty = known.zeros(model.graph->param(i)->type, axis);
    require(empty.has_value(), "give flush '{}' with no steps: it is {}, and nothing else tells its size", port.name,
            port.type);
    inputs[i] = *empty;
  }
  return inputs;
}

}  // namespace treadle::api
