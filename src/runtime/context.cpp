#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/text.h"
#include "runtime/engine.h"
#include "runtime/frame.h"
#include "treadle/engine.h"

namespace treadle::core {
namespace {

class Working {
 public:
  explicit Working(Stream& stream) : stream_(stream) { stream.begin(); }
  Working(const Working&) = delete;
  Working& operator=(const Working&) = delete;
  ~Working() { stream_.end(); }

 private:
  Stream& stream_;
};

struct InputAxis {
  size_t input;
  int axis;
};

// For each axis of each input, the first that has its size.
std::vector<std::vector<InputAxis>> find_first_axes(const Graph& graph) {
  std::unordered_map<int64_t, InputAxis> by_symbol;
  std::vector<std::vector<InputAxis>> firsts(graph.param_count());
  for (size_t input = 0; input < firsts.size(); ++input) {
    for (const Dim& dim : graph.param(input)->type.shape.value_or(Dims())) {
      const InputAxis own{input, static_cast<int>(firsts[input].size())};
      firsts[input].push_back(dim.symbol_id() ? by_symbol.emplace(*dim.symbol_id(), own).first->second : own);
    }
  }
  return firsts;
}

template <class Inputs>
void check_input(const Model& model, const Inputs& inputs, size_t index, std::span<const InputAxis> first_axes) {
  const std::string& name = model.input_names[index];
  const Type& type = model.graph->param(index)->type;
  const View& given = inputs[index];
  checked_bytes(given.dtype, given.shape);
  const auto expect = [&](bool holds, std::string_view what) {
    require(holds, "the input '{}' has the wrong {}: expected {}, found {}", name, what, type, given);
  };
  expect(given.dtype == type.dtype, "element type");
  if (!type.has_rank()) return;
  expect(given.rank() == type.rank(), "rank");
  for (int axis = 0; axis < given.rank(); ++axis) {
    const Dim& dim = type.dims()[axis];
    expect(!dim.is_constant() || dim.value() == given.shape[axis], "size");
    const auto [other, other_axis] = first_axes[axis];
    require(inputs[other].shape[other_axis] == given.shape[axis],
            "the input '{}' has the wrong size: expected {} with {} = {}, as in '{}', found {}", name, type, dim,
            inputs[other].shape[other_axis], model.input_names[other], given);
  }
}

}  // namespace

struct Context::State {
  State(const Model& model, const Program& program)
      : model(model),
        stream(program.backend.stream()),
        session{program, *stream, program.backend.memory(), Ints(program.variables.size())},
        frame(program.plan, session),
        outputs(model.output_names.size()),
        output_buffers(outputs.size()) {
    for (size_t i = 0; i < model.input_names.size(); ++i) input_buffers.emplace_back(session.memory);
  }

  template <class Inputs>
  void set_inputs(const Inputs& inputs) {
    has_inputs = has_outputs = false;
    if (inputs.size() != model.input_names.size())
      fail("expected {} inputs ({}), found {}", model.input_names.size(), joined(model.input_names), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) check_input(model, inputs, i, first_axes[i]);
    try {
      for (size_t i = 0; i < inputs.size(); ++i) set_input(i, PlacedView{inputs[i]});
    } catch (...) {
      forget_copies();
      throw;
    }
    flush();
    has_inputs = true;
  }

  void set_input(size_t index, const PlacedView& input) {
    require(session.memory || !input.on_device, "the input '{}' is on a GPU, but the engine runs on the CPU",
            model.input_names[index]);
    View& param = frame.param(index);
    param = input;
    const size_t alignment = session.memory ? kDeviceAlignment : size_of(input.dtype);
    const bool is_there = input.on_device == (session.memory != nullptr);
    if (is_there && reinterpret_cast<uintptr_t>(input.data) % alignment == 0) return;
    param.data = input_buffers[index].reserve(param.bytes());
    copy_later({param.data, input.data, input.bytes()}, session.memory != nullptr, input.on_device);
  }

  void copy_later(const Transfer& transfer, bool to_device, bool from_device) {
    require(session.memory || !(to_device || from_device), "a tensor is on a GPU, but the engine runs on the CPU");
    if (transfer.bytes == 0 || transfer.to == transfer.from) return;
    if (!to_device && !from_device) return transfer.run_on_host();
    const Stream::Copy direction = !to_device    ? Stream::Copy::to_host
                                   : from_device ? Stream::Copy::within
                                                 : Stream::Copy::to_device;
    waiting_copies[static_cast<int>(direction)].push_back(transfer);
  }

  void forget_copies() {
    for (std::vector<Transfer>& transfers : waiting_copies) transfers.clear();
  }

  void flush() {
    if (std::ranges::all_of(waiting_copies, &std::vector<Transfer>::empty)) return;
    const Working working(*stream);
    const std::unique_ptr<State, void (*)(State*)> guard(this, [](State* state) { state->forget_copies(); });
    for (size_t direction = 0; direction < waiting_copies.size(); ++direction)
      stream->transfer(waiting_copies[direction], static_cast<Stream::Copy>(direction));
  }

  void copy(const PlacedView& to, const PlacedView& from) const {
    using enum Stream::Copy;
    require(session.memory || !(to.on_device || from.on_device),
            "a tensor is on a GPU, but the engine runs on the CPU");
    if (from.count() == 0 || to.data == from.data) return;
    if (!to.on_device && !from.on_device) return void(std::memmove(to.data, from.data, from.bytes()));
    const Working working(*stream);
    stream->copy(to.data, from.data, from.bytes(), !to.on_device ? to_host : from.on_device ? within : to_device);
  }

  void enqueue() {
    require(has_inputs, "the inputs have not been set");
    has_outputs = false;
    try {
      frame.run();
    } catch (const Error& error) {
      drain();
      throw Error(error.what() + describe_inputs());
    } catch (const Cancelled&) {
      drain();
      throw;
    }
    has_outputs = true;
  }

  void wait() {
    const bool had_outputs = std::exchange(has_outputs, false);
    flush();
    stream->wait();
    has_outputs = had_outputs;
  }

  // Work queued before an error must not fail the next call.
  void drain() const {
    try {
      stream->wait();
    } catch (const Error&) {  // the first error is the one to report
    }
  }

  std::string describe_inputs() {
    std::vector<std::string> inputs;
    for (size_t i = 0; i < model.input_names.size(); ++i)
      inputs.push_back(fmt::format("{} = {}", model.input_names[i], View(frame.param(i))));
    return inputs.empty() ? "" : "\n  the model was given " + joined(inputs);
  }

  const Model& model;
  const std::vector<std::vector<InputAxis>> first_axes = find_first_axes(*model.graph);
  std::unique_ptr<Stream> stream;
  Session session;
  Frame frame;
  std::vector<View> outputs;
  std::vector<Buffer> input_buffers, output_buffers;
  std::array<std::vector<Transfer>, 3> waiting_copies;  // by direction
  bool has_inputs = false, has_outputs = false;
};

Context::Context(const Engine& engine) : state_(std::make_unique<State>(engine.model_, *engine.program_)) {}

Context::~Context() = default;

std::span<const View> Context::run(std::span<const View> inputs) {
  state_->set_inputs(inputs);
  execute();
  return outputs();
}

void Context::set_inputs(std::span<const View> inputs) {
  state_->set_inputs(inputs);
  wait();
}

void Context::set_inputs(std::span<const PlacedView> inputs) { state_->set_inputs(inputs); }

void Context::execute() {
  const Working working(*state_->stream);
  state_->enqueue();
  state_->wait();
}

void Context::enqueue() {
  const Working working(*state_->stream);
  state_->enqueue();
}

void Context::follow(void* queue) {
  const Working working(*state_->stream);
  state_->stream->follow(queue);
}

void Context::precede(void* queue) {
  const Working working(*state_->stream);
  state_->stream->precede(queue);
}

void Context::wait() {
  const Working working(*state_->stream);
  state_->wait();
}

PlacedView Context::result(size_t index) const {
  require(state_->has_outputs, "there are no outputs, since no run has succeeded on these inputs");
  const Plan& plan = state_->session.program.plan;
  return {state_->frame.result(index), plan.slots[plan.results[index]].on_device};
}

void Context::copy(const PlacedView& to, const PlacedView& from) { state_->copy(to, from); }

void Context::copy_later(const PlacedView& to, const PlacedView& from) {
  if (!to.on_device && !from.on_device) return copy(to, from);  // these may overlap
  state_->copy_later({to.data, from.data, from.bytes()}, to.on_device, from.on_device);
}

void Context::copy_later(const Transfer& transfer, bool to_device, bool from_device) {
  state_->copy_later(transfer, to_device, from_device);
}

void Context::flush() { state_->flush(); }

void Context::zero(void* to, size_t bytes) {
  const Working working(*state_->stream);
  state_->stream->zero(to, bytes);
}

void Context::offer(size_t result, void* data, size_t bytes) { state_->frame.offer(result, data, bytes); }

std::span<const View> Context::outputs() {
  for (size_t i = 0; i < state_->outputs.size(); ++i) {
    const PlacedView found = result(i);
    View& output = state_->outputs[i] = found;
    if (!found.on_device) continue;
    output.data = state_->output_buffers[i].reserve(found.bytes());
    copy_later({output}, found);
  }
  wait();
  return state_->outputs;
}

void Context::cancel_when(std::function<bool()> should_stop) { state_->session.should_stop = std::move(should_stop); }

std::vector<KernelTime> Context::profile() {
  State& s = *state_;
  std::vector<KernelTime> times;
  std::unordered_map<const Kernel*, size_t> rows;
  s.session.profiler = [&](const Task& task, bool on_stream) {
    const double microseconds = on_stream ? s.stream->time(task) : s.stream->Stream::time(task);
    const auto [row, is_new] = rows.emplace(task.kernel, times.size());
    if (is_new) {
      const Node& node = task.call->node();
      const std::string op(node.op().name), name = task.kernel->describe(*task.call);
      times.push_back({.kernel = name.empty() ? op : name, .sources = node.sources, .op = op, .id = &node});
    }
    times[row->second].microseconds += microseconds;
    ++times[row->second].calls;
  };
  const std::unique_ptr<Session, void (*)(Session*)> reset(&s.session,
                                                           [](Session* session) { session->profiler = {}; });
  execute();
  return times;
}

}  // namespace treadle::core
