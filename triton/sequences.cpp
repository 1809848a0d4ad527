// Triton's sequences as streams.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "handler.h"

namespace treadle::triton {
namespace {

using Clock = std::chrono::steady_clock;

// Of two tensors on the host.
Tensor concatenated(const Tensor& first, const Tensor& second, int axis) {
  Shape shape = first.shape();
  shape[axis] += second.shape()[axis];
  Tensor whole(first.dtype(), shape);
  const size_t rows = std::accumulate(shape.begin(), shape.begin() + axis, size_t{1}, std::multiplies());
  auto* next = static_cast<char*>(whole.data());
  for (size_t row = 0; row < rows; ++row) {
    for (const Tensor* part : {&first, &second}) {
      const size_t bytes = part->bytes() / rows;
      next = std::copy_n(static_cast<const char*>(part->data()) + row * bytes, bytes, next);
    }
  }
  return whole;
}

class SequenceHandler : public Handler {
 public:
  SequenceHandler(const Engine& engine, const Config& config)
      : engine_(engine), config_(config), fleet_(engine.stream(config.ties)), axes_(fleet_.axes()) {}

  void answer(const Requests& requests) override {
    for (const auto& request : requests) request->attempt([&] { step(*request); });
    sweep();
  }

 private:
  struct Sequence {
    int64_t id;
    // For a sequence that is not one row of a batch.
    std::optional<Stream> own;
    Clock::time_point last_seen;
  };

  void step(Request& request) {
    const std::string name = request.sequence_id();
    const uint32_t flags = request.sequence_flags();
    if ((flags & api::kSequenceStart) != 0) forget(name);
    const std::vector<Tensor> inputs = request.tensors(engine_, true);
    if ((flags & api::kSequenceStart) != 0) start(name, inputs);
    const auto found = sequences_.find(name);
    require(found != sequences_.end(),
            "the sequence {} has no state, since its start failed or it timed out; send START again", name);
    Sequence& sequence = found->second;
    sequence.last_seen = Clock::now();
    const std::span<const Tensor> outputs =
        sequence.own ? sequence.own->run(inputs) : fleet_.run(inputs, {&sequence.id, 1});
    if ((flags & api::kSequenceEnd) == 0) return request.reply(engine_, outputs);
    if (fleet_.delay() > 0)
      request.reply(engine_, with_held_back(sequence, inputs, outputs));
    else
      request.reply(engine_, outputs);
    forget(name);
  }

  void start(const std::string& name, const std::vector<Tensor>& inputs) {
    Sequence sequence{next_id_++};
    if (!is_one_row(inputs)) sequence.own = engine_.stream(config_.ties);
    sequences_.emplace(name, std::move(sequence));
  }

  bool is_one_row(const std::vector<Tensor>& inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [time_axis, row_axis, is_initial] = axes_.inputs[i];
      if (row_axis >= 0 && !is_initial)
        return row_axis < std::ssize(inputs[i].shape()) && inputs[i].shape()[row_axis] == 1;
    }
    return false;
  }

  // The last answer of a model that looks ahead also has the steps that were still to come.
  std::vector<Tensor> with_held_back(Sequence& sequence, const std::vector<Tensor>& inputs,
                                     std::span<const Tensor> outputs) {
    std::vector<Tensor> whole;
    for (const Tensor& output : outputs) whole.push_back(engine_.copy_to(Place::host, output));
    const std::span<const Tensor> rest =
        sequence.own ? sequence.own->flush(inputs) : fleet_.flush(inputs, {&sequence.id, 1});
    for (size_t i = 0; i < rest.size(); ++i) {
      const Tensor tail = engine_.copy_to(Place::host, rest[i]);
      const int axis = axes_.outputs[i].time_axis;
      whole[i] = axis < 0 ? tail : concatenated(whole[i], tail, axis);
    }
    return whole;
  }

  void forget(const std::string& name) {
    const auto node = sequences_.extract(name);
    if (node && !node.mapped().own) fleet_.reset({&node.mapped().id, 1});
  }

  // Triton does not say when a sequence times out. The margin is for a request that came in time and is still queued.
  void sweep() {
    const Clock::time_point time = Clock::now();
    if (time < next_sweep_) return;
    next_sweep_ = time + std::chrono::seconds(1);
    std::vector<std::string> idle;
    for (const auto& [name, sequence] : sequences_)
      if (std::chrono::duration_cast<std::chrono::microseconds>(time - sequence.last_seen - kMargin) > config_.max_idle)
        idle.push_back(name);
    for (const std::string& name : idle) forget(name);
  }

  static constexpr std::chrono::seconds kMargin{30};

  const Engine& engine_;
  const Config& config_;
  Stream fleet_;
  StreamAxes axes_;
  std::unordered_map<std::string, Sequence> sequences_;
  int64_t next_id_ = 0;
  Clock::time_point next_sweep_;
};

}  // namespace

std::unique_ptr<Handler> make_sequence_handler(const Engine& engine, const Config& config) {
  return std::make_unique<SequenceHandler>(engine, config);
}

}  // namespace treadle::triton
