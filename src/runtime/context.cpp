#include <algorithm>

#include "base/text.h"
#include "runtime/engine.h"
#include "runtime/frame.h"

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

void check_input(const Model& model, std::span<const View> inputs, size_t index) {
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
    for (size_t other = 0; other <= index && !dim.is_constant(); ++other) {
      const std::optional<Dims>& dims = model.graph->param(other)->type.shape;
      for (int k = 0; dims && k < std::ssize(*dims); ++k)
        require((*dims)[k] != dim || inputs[other].shape[k] == given.shape[axis],
                "the input '{}' has the wrong size: expected {} with {} = {}, as in '{}', found {}", name, type, dim,
                inputs[other].shape[k], model.input_names[other], given);
    }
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

  void set_inputs(std::span<const View> inputs) {
    has_inputs = has_outputs = false;
    if (inputs.size() != model.input_names.size())
      fail("expected {} inputs ({}), found {}", model.input_names.size(), joined(model.input_names), inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      check_input(model, inputs, i);
      View& param = frame.param(i);
      param = inputs[i];
      if (!session.memory) continue;
      const Working working(*stream);
      param.data = input_buffers[i].reserve(param.bytes());
      if (param.count() > 0) stream->copy(param.data, inputs[i].data, param.bytes(), Stream::Copy::to_device);
    }
    has_inputs = true;
  }

  void execute() {
    require(has_inputs, "the inputs have not been set");
    has_outputs = false;
    try {
      frame.run();
    } catch (const Error& error) {
      drain();
      throw Error(error.what() + describe_inputs());
    }
    stream->wait();
    has_outputs = true;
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
  std::unique_ptr<Stream> stream;
  Session session;
  Frame frame;
  std::vector<View> outputs;
  std::vector<Buffer> input_buffers, output_buffers;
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
  const Working working(*state_->stream);
  state_->stream->wait();
}

void Context::execute() {
  const Working working(*state_->stream);
  state_->execute();
}

std::span<const View> Context::outputs() {
  State& s = *state_;
  require(s.has_outputs, "there are no outputs, since no run has succeeded on these inputs");
  const Plan& plan = s.session.program.plan;
  for (size_t i = 0; i < s.outputs.size(); ++i) {
    const View& result = s.frame.result(i);
    s.outputs[i] = result;
    if (!plan.slots[plan.results[i]].on_device) continue;
    const Working working(*s.stream);
    s.outputs[i].data = s.output_buffers[i].reserve(result.bytes());
    if (result.count() > 0) s.stream->copy(s.outputs[i].data, result.data, result.bytes(), Stream::Copy::to_host);
  }
  return s.outputs;
}

std::vector<KernelTime> Context::profile() {
  State& s = *state_;
  std::vector<KernelTime> times;
  std::unordered_map<const Kernel*, size_t> rows;
  s.session.profiler = [&](const Task& task, bool on_stream) {
    const double microseconds = on_stream ? s.stream->time(task) : s.stream->Stream::time(task);
    const auto [row, is_new] = rows.emplace(task.kernel, times.size());
    if (is_new) {
      const std::string name = task.kernel->describe(*task.call);
      times.push_back({name.empty() ? std::string(task.call->node().op().name) : name, task.call->node().sources});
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
