#include <algorithm>
#include <array>

#include "api/runner.h"

namespace treadle {
namespace {

using api::Access;
using api::require;

bool is_absent(const Tensor& tensor) { return !tensor.data() && tensor.shape().size() == 1 && tensor.shape()[0] == 0; }

// Its dynamic dimensions are those of the other inputs.
Tensor zeros_for(const core::Model& model, size_t index, std::span<const Tensor> inputs) {
  const core::Type& type = model.graph->param(index)->type;
  Shape shape;
  for (const core::Dim& dim : type.dims()) {
    std::optional<int64_t> size = dim.is_constant() ? std::optional(dim.value()) : std::nullopt;
    for (size_t i = 0; i < inputs.size() && !size; ++i) {
      const core::Dims dims = model.graph->param(i)->type.shape.value_or(core::Dims());
      const size_t axis = std::ranges::find(dims, dim) - dims.begin();
      if (!is_absent(inputs[i]) && axis < std::min(dims.size(), inputs[i].shape().size()))
        size = inputs[i].shape()[axis];
    }
    require(size.has_value(), "give '{}' on the first call: it is {}, and no other input tells its size",
            model.input_names[index], type);
    shape.push_back(*size);
  }
  return {type.dtype, shape};
}

}  // namespace

struct Stream::State {
  // A value that goes from an output of the step to an input of the next. It alternates between two buffers, so that a
  // call that fails has not touched it.
  struct Carried {
    size_t input, output;
    std::array<core::Buffer, 2> buffers;
    std::array<core::PlacedView, 2> views;
  };

  State(std::shared_ptr<api::Compiled> whole, std::shared_ptr<api::Compiled> stepper)
      : whole(std::move(whole)), step(std::move(stepper)) {}

  void carry(size_t input, size_t output) {
    core::Memory* memory = step.compiled->engine.memory();
    carried.push_back({input, output, {core::Buffer(memory), core::Buffer(memory)}});
  }

  void store(Carried& state, int side, const core::PlacedView& value) {
    state.views[side] = {{value.dtype, value.shape, state.buffers[side].reserve(value.bytes())}, whole->is_on_gpu()};
    step.context.copy(state.views[side], value);
  }

  void start_from(std::span<const Tensor> inputs) {
    std::vector<Tensor> given(inputs.begin(), inputs.end());
    for (size_t i = 0; i < given.size(); ++i)
      if (is_initial[i] && is_absent(given[i])) given[i] = zeros_for(whole->model(), i, inputs);
    if (start) {
      start->set_inputs(given);
      start->context.execute();
    }
    step.context.follow(nullptr);
    for (size_t i = 0; i < carried.size(); ++i)
      store(carried[i], current, start ? start->context.result(i) : Access::view(given[carried[i].input]));
  }

  std::shared_ptr<api::Compiled> whole;
  api::Runner step;
  std::optional<api::Runner> start;  // absent with ties
  std::vector<bool> is_initial;      // by input
  std::vector<Carried> carried;      // in the order of the step's inputs
  std::vector<size_t> passed;        // the caller's inputs that the step reads, in order
  int current = 0;
  bool has_started = false;
};

Stream api::Access::stream(const std::shared_ptr<Compiled>& compiled, const std::map<std::string, std::string>& ties) {
  const core::Model& model = compiled->model();
  auto state = std::make_unique<Stream::State>(compiled, ties.empty() ? compiled->stream_parts().step : compiled);
  if (ties.empty()) {
    const StreamParts& parts = compiled->stream_parts();
    state->start.emplace(parts.start);
    state->is_initial = parts.is_initial;
    const size_t count = parts.start->outputs.size();
    for (size_t i = 0; i < count; ++i)
      state->carry(parts.step->inputs.size() - count + i, compiled->outputs.size() + i);
  } else {
    state->is_initial.resize(model.input_names.size());
    for (const auto& [input_name, output_name] : ties) {
      const size_t input = port_index(model.input_names, input_name, "input");
      const size_t output = port_index(model.output_names, output_name, "output");
      const Type &from = compiled->outputs[output].type, &to = compiled->inputs[input].type;
      require(from.dtype == to.dtype && !state->is_initial[input],
              "cannot tie the output '{}', {}, to the input '{}', {}", output_name, from, input_name, to);
      state->is_initial[input] = true;
      state->carry(input, output);
    }
    std::ranges::sort(state->carried, {}, &Stream::State::Carried::input);
  }
  for (size_t i = 0; i < state->is_initial.size(); ++i)
    if (!state->is_initial[i]) state->passed.push_back(i);
  return Stream(std::move(state));
}

Stream::Stream(std::unique_ptr<State> state) : state_(std::move(state)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

std::span<const Tensor> Stream::run(std::span<const Tensor> inputs) {
  State& s = *state_;
  require(inputs.size() == s.is_initial.size(), "expected {} inputs, found {}", s.is_initial.size(), inputs.size());
  if (!s.has_started) s.start_from(inputs);
  s.step.begin();
  auto state = s.carried.begin();
  auto passed = s.passed.begin();
  for (size_t i = 0; i < s.step.compiled->inputs.size(); ++i) {
    if (state != s.carried.end() && state->input == i)
      s.step.add(state++->views[s.current]);
    else
      s.step.add(inputs[*passed++]);
  }
  s.step.set_inputs();
  s.step.context.enqueue();
  for (State::Carried& each : s.carried) s.store(each, 1 - s.current, s.step.context.result(each.output));
  s.step.context.wait();
  const std::span<const Tensor> outputs = s.step.results(s.whole->outputs.size());
  s.current = 1 - s.current;
  s.has_started = true;
  return outputs;
}

void Stream::reset() { state_->has_started = false; }

std::vector<Tensor> Stream::state() const {
  std::vector<Tensor> copies;
  if (!state_->has_started) return copies;
  for (const State::Carried& each : state_->carried) {
    const core::PlacedView& view = each.views[state_->current];
    state_->step.context.copy(
        Access::view(copies.emplace_back(view.dtype, Shape(view.shape.begin(), view.shape.end()))), view);
  }
  return copies;
}

void Stream::restore(const std::vector<Tensor>& state) {
  State& s = *state_;
  if (state.empty()) return reset();
  require(state.size() == s.carried.size(), "expected a state of {} tensors, found {}", s.carried.size(), state.size());
  s.step.context.follow(nullptr);
  for (size_t i = 0; i < state.size(); ++i) {
    const Port& port = s.step.compiled->inputs[s.carried[i].input];
    const auto fits = [](const Size& size, int64_t found) { return size.value().value_or(found) == found; };
    require(port.type.dtype == state[i].dtype() &&
                (!port.type.shape || std::ranges::equal(*port.type.shape, state[i].shape(), fits)),
            "expected {} for '{}', found {}", port.type, port.name, core::View(Access::view(state[i])));
    s.store(s.carried[i], 1 - s.current, Access::view(state[i]));
  }
  s.step.context.wait();
  s.current = 1 - s.current;
  s.has_started = true;
}

void Stream::cancel_when(std::function<bool()> should_stop) {
  state_->step.context.cancel_when(std::move(should_stop));
}

}  // namespace treadle
