#include <array>
#include <cstring>

#include "runtime/frame.h"
#include "runtime/kernels.h"

namespace treadle::core {
namespace {

constexpr int kFirstCarried = 2;  // among the node's inputs

// One Context's body frame and port buffers.
class LoopRun {
 public:
  LoopRun(const LoopPorts& ports, const Plan& plan, StepCall& call)
      : ports_(ports),
        call_(call),
        stream_(call.stream()),
        memory_(call.session().memory),
        body_(plan, call.session()) {
    for (size_t i = 0; i < ports.carried.size(); ++i) {
      const SlotPlan& slot = plan.slots[plan.params[LoopPorts::carried_param(i)]];
      Memory* memory = slot.on_device ? memory_ : nullptr;
      carried_.push_back({memory != nullptr, slot.is_overwritten, {Buffer(memory), Buffer(memory)}});
    }
    for (size_t i = 0; i < ports.sliced.size(); ++i) slices_.emplace_back(memory_);
    for (size_t i = 0; i < ports.stacked.size(); ++i) stacks_.push_back({Buffer(memory_), Buffer(memory_)});
    body_.param(0).data = &index_;
  }

  void run(bool runs_to_the_end) {
    const int64_t limit = iteration_limit(), cap = call_.session().program.max_loop_trips;
    start(runs_to_the_end ? limit : kOpen);
    bool goes_on = !call_.has(1) || only_element(call_.in(1), "the condition") != 0;
    for (index_ = 0; goes_on && index_ < limit; ++index_) {
      require(cap == 0 || index_ < cap, "the loop is still running after {} iterations, which is the cap that was set",
              cap);
      for (size_t i = 0; i < slices_.size(); ++i) read_slice(i);
      lend_invariant_lists();
      body_.run();
      goes_on = only_element(body_.result(0), "the condition") != 0;
      for (size_t i = 0; i < stacks_.size(); ++i) stack(i);
      carry();
    }
    for (size_t i = 0; i < carried_.size(); ++i) call_.output_slot(i) = body_.param(LoopPorts::carried_param(i));
    for (size_t i = 0; i < stacks_.size(); ++i) finish_stack(i);
    body_.release_lists();
  }

 private:
  static constexpr int64_t kOpen = -1;

  struct Carried {
    bool on_device;
    bool is_overwritten;
    // A result may be any parameter's data, so it goes to the buffer that no parameter is using.
    std::array<Buffer, 2> buffers;
    int spare = 0;
    Slot next;
  };
  struct Stack {
    Buffer steps, reversed;
    int64_t length = kOpen;
    Shape step;
  };

  // Inputs follow the body's parameters, with count and condition in place of the index.
  Slot& input_for(size_t param) const { return call_.input_slot(param + 1); }

  int64_t iteration_limit() const {
    for (size_t i = 0; i < slices_.size(); ++i) {
      const View &sequence = input_for(ports_.sliced_param(i)), &first = input_for(ports_.sliced_param(0));
      require(sequence.rank() > 0, "a loop cannot step through a scalar");
      require(call_.has(0) || sequence.shape[0] == first.shape[0], "the sequences {} and {} differ in length", first,
              sequence);
    }
    if (call_.has(0)) return std::max<int64_t>(only_element(call_.in(0), "the iteration count"), 0);
    return slices_.empty() ? INT64_MAX : input_for(ports_.sliced_param(0)).shape[0];
  }

  void start(int64_t iterations) {
    for (size_t i = 0; i < carried_.size(); ++i) {
      body_.param(LoopPorts::carried_param(i)) = call_.input_slot(kFirstCarried + i);
      carried_[i].spare = 0;  // the same addresses on every call let recorded work be replayed
      if (carried_[i].is_overwritten) move_to_spare(carried_[i], body_.param(LoopPorts::carried_param(i)));
    }
    invariant_lists_.clear();
    for (size_t i = 0; i < ports_.invariant.size(); ++i) {
      const size_t param = ports_.invariant_param(i);
      if (!call_.has(static_cast<int>(param) + 1)) continue;
      body_.param(param) = input_for(param);
      if (input_for(param).list) invariant_lists_.emplace_back(param, input_for(param).list);
    }
    call_.release_lists();
    const int first_length = call_.input_count() - static_cast<int>(stacks_.size());
    for (int i = 0; i < std::ssize(stacks_); ++i) {
      const bool is_declared = call_.has(first_length + i);
      stacks_[i].length =
          is_declared ? std::max<int64_t>(only_element(call_.in(first_length + i), "a stacked length"), 0) : iterations;
    }
  }

  // The body lets go of a list after its last read.
  void lend_invariant_lists() {
    for (const auto& [param, list] : invariant_lists_) body_.param(param).list = list;
  }

  void copy(void* to, const void* from, size_t bytes, bool on_device) const {
    if (bytes == 0) return;
    if (on_device)
      stream_.copy(to, from, bytes, Stream::Copy::within);
    else
      std::memcpy(to, from, bytes);
  }

  void read_slice(size_t i) {
    const View& sequence = input_for(ports_.sliced_param(i));
    const int64_t length = sequence.shape[0];
    require(index_ < length, "the loop reads step {} of a sequence of {}", index_, length);
    View& step = body_.param(ports_.sliced_param(i));
    if (index_ == 0) step.shape = Shape({sequence.shape.begin() + 1, sequence.shape.end()});
    const size_t bytes = step.bytes();
    char* data = sequence.as<char>() + (ports_.sliced[i].reversed ? length - 1 - index_ : index_) * bytes;
    // Device kernels need aligned data, and a recording of them needs it to stay put.
    step.data = memory_ ? slices_[i].reserve(bytes) : data;
    if (memory_) copy(step.data, data, bytes, true);
  }

  void move_to_spare(Carried& port, View& value) const {
    const void* data = value.data;
    value.data = port.buffers[port.spare].reserve(value.bytes());
    port.spare ^= 1;
    copy(value.data, data, value.bytes(), port.on_device);
  }

  void carry() {
    for (size_t i = 0; i < carried_.size(); ++i) {
      Carried& port = carried_[i];
      port.next = body_.result(LoopPorts::carried_result(i));
      if (port.next.list || port.next.data == body_.param(LoopPorts::carried_param(i)).data) continue;
      move_to_spare(port, port.next);
    }
    body_.release_lists();
    for (size_t i = 0; i < carried_.size(); ++i) body_.param(LoopPorts::carried_param(i)) = std::move(carried_[i].next);
  }

  static Shape stacked_shape(int64_t length, const Shape& step) {
    Shape shape{length};
    for (const int64_t size : step) shape.push_back(size);
    return shape;
  }

  void stack(size_t i) {
    Stack& port = stacks_[i];
    const View& step = body_.result(ports_.stacked_result(i));
    const size_t bytes = step.bytes();
    if (index_ == 0) {
      port.step = step.shape;
      port.steps.reserve(checked_bytes(step.dtype, stacked_shape(std::max<int64_t>(port.length, 0), step.shape)));
    }
    require(step.shape == port.step, "cannot stack steps of shapes {} and {}", port.step, step.shape);
    require(port.length == kOpen || index_ < port.length, "the loop writes step {} of a sequence of {}", index_,
            port.length);
    if ((index_ + 1) * bytes > port.steps.size()) {
      Buffer larger(memory_);
      larger.reserve(2 * checked_bytes(step.dtype, stacked_shape(index_ + 1, step.shape)));
      copy(larger.data(), port.steps.data(), index_ * bytes, memory_);
      port.steps = std::move(larger);
    }
    const int64_t place = ports_.stacked[i].reversed && port.length != kOpen ? port.length - 1 - index_ : index_;
    copy(port.steps.data() + place * bytes, step.data, bytes, memory_);
  }

  void finish_stack(size_t i) {
    Stack& port = stacks_[i];
    View& out = call_.output_slot(ports_.stacked_output(i));
    const int64_t length = port.length == kOpen ? index_ : port.length;
    if (index_ == 0) {
      // No step was seen, so its shape is what the type says, with 0 where that is open.
      port.step = {};
      for (int axis = 1; axis < out.rank(); ++axis) port.step.push_back(std::max<int64_t>(out.shape[axis], 0));
    }
    out.shape = stacked_shape(length, port.step);
    out.data = port.steps.reserve(checked_bytes(out.dtype, out.shape));
    const size_t bytes = port.step.count() * size_of(out.dtype), unwritten = (length - index_) * bytes;
    const bool is_reversed = ports_.stacked[i].reversed;
    if (unwritten > 0) stream_.zero(out.as<char>() + (is_reversed ? 0 : index_ * bytes), unwritten);
    if (!is_reversed || port.length != kOpen) return;
    out.data = port.reversed.reserve(length * bytes);
    for (int64_t t = 0; t < length; ++t)
      copy(out.as<char>() + t * bytes, port.steps.data() + (length - 1 - t) * bytes, bytes, memory_);
  }

  const LoopPorts& ports_;
  StepCall& call_;
  Stream& stream_;
  Memory* memory_;
  Frame body_;
  int64_t index_ = 0;
  std::vector<Carried> carried_;
  std::vector<Buffer> slices_;
  std::vector<Stack> stacks_;
  std::vector<std::pair<size_t, std::shared_ptr<List>>> invariant_lists_;
};

class LoopKernel final : public Kernel {
 public:
  LoopKernel(LoopPorts ports, Plan body, bool runs_to_the_end)
      : ports_(std::move(ports)), body_(std::move(body)), runs_to_the_end_(runs_to_the_end) {}

  void run(Call& call) const override {
    auto& loop = call.state<std::optional<LoopRun>>();
    if (!loop) loop.emplace(ports_, body_, static_cast<StepCall&>(call));
    loop->run(runs_to_the_end_);
  }

 private:
  LoopPorts ports_;
  Plan body_;
  bool runs_to_the_end_;
};

}  // namespace

std::unique_ptr<Kernel> make_loop_kernel(const LoopPorts& ports, Plan body, bool runs_to_the_end) {
  return std::make_unique<LoopKernel>(ports, std::move(body), runs_to_the_end);
}

}  // namespace treadle::core
