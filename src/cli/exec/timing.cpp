#include "cli/exec/timing.h"

#include <algorithm>
#include <chrono>
#include <future>

namespace treadle::cli {
namespace {

using Clock = std::chrono::steady_clock;

// One call, in the phases that trtexec times. On the CPU, only enqueue() has work to do.
class Phases {
 public:
  // Streams that enqueued on CUDA's default stream would wait for each other, so only a lone one does.
  Phases(const Engine& engine, std::span<const Tensor> inputs, std::span<const Tensor> outputs, bool is_alone)
      : engine_(engine),
        context_(engine.context()),
        is_on_gpu_(engine.device() == Device::cuda),
        is_queued_(is_on_gpu_ && is_alone),
        host_inputs_(inputs),
        inputs_(inputs.begin(), inputs.end()) {
    if (!is_on_gpu_) return;
    for (Tensor& input : inputs_) input = engine.copy_to(Place::gpu, input);
    for (const Tensor& output : outputs) {
      host_outputs_.push_back(output.copy());
      buffers_.push_back(engine.copy_to(Place::gpu, output));
    }
    outputs_ = buffers_;
  }

  void upload() {
    for (size_t i = 0; is_on_gpu_ && i < inputs_.size(); ++i) engine_.copy(inputs_[i], host_inputs_[i]);
  }

  void enqueue() {
    if (is_queued_)
      context_.enqueue(inputs_, buffers_, nullptr);
    else
      outputs_ = context_.run(inputs_);
  }

  void wait() {
    if (is_queued_) context_.wait();
  }

  void download() const {
    for (size_t i = 0; is_on_gpu_ && i < outputs_.size(); ++i) engine_.copy(host_outputs_[i], outputs_[i]);
  }

 private:
  const Engine& engine_;
  Context context_;
  bool is_on_gpu_, is_queued_;
  std::span<const Tensor> host_inputs_, outputs_;
  std::vector<Tensor> inputs_, buffers_, host_outputs_;
};

std::vector<CallTimes> time_stream(const ExecFlags& flags, Phases phases, Clock::time_point origin) {
  constexpr size_t kMostCalls = 2'000'000;
  const auto now = [&] { return std::chrono::duration<double, std::milli>(Clock::now() - origin).count(); };
  const bool transfers = !flags.has("noDataTransfers");
  const double iterations = std::max(flags.number("iterations", 10), 1.0),
               duration = 1000 * flags.number("duration", 3);
  for (const double end = flags.number("warmUp", 200); now() < end;) {
    phases.enqueue();
    phases.wait();
  }
  std::vector<CallTimes> calls;
  while (static_cast<double>(calls.size()) < iterations ||
         (calls.back().end - calls[0].start < duration && calls.size() < kMostCalls)) {
    CallTimes& call = calls.emplace_back(now());
    if (transfers) phases.upload();
    call.inputs_ready = now();
    phases.enqueue();
    call.enqueued = now();
    phases.wait();
    call.computed = now();
    if (transfers) phases.download();
    call.end = now();
  }
  return calls;
}

}  // namespace

std::vector<CallTimes> time_streams(const ExecFlags& flags, const Engine& engine, std::span<const Tensor> inputs,
                                    std::span<const Tensor> outputs) {
  constexpr double kMostStreams = 256;
  const double count = flags.number("infStreams", flags.number("streams", 1));
  if (count < 1 || count > kMostStreams) misuse("--infStreams", "1 to 256", fmt::format("{}", count));
  const Clock::time_point origin = Clock::now();
  std::vector<std::future<std::vector<CallTimes>>> streams(static_cast<size_t>(count));
  for (auto& stream : streams)
    stream = std::async(std::launch::async, [&] {
      return time_stream(flags, Phases(engine, inputs, outputs, streams.size() == 1), origin);
    });
  std::vector<CallTimes> calls;
  for (auto& stream : streams) std::ranges::copy(stream.get(), std::back_inserter(calls));
  std::ranges::sort(calls, {}, &CallTimes::start);
  return calls;
}

}  // namespace treadle::cli
