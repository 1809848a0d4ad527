#pragma once

#include <algorithm>
#include <atomic>
#include <ctime>

#include "binding.h"

// Calls with tensors by name.
namespace treadle::python {

using Arrays = nb::typed<nb::dict, nb::str, nb::any>;

// The names as Python's strings, which a dict finds without converting them.
struct Ports {
  explicit Ports(Engine shared) : engine(std::move(shared)) {
    const auto name_of = [](const Port& port) {
      return nb::steal(PyUnicode_DecodeUTF8(port.name.data(), std::ssize(port.name), "surrogateescape"));
    };
    for (const Port& port : engine.inputs()) inputs.push_back(name_of(port));
    for (const Port& port : engine.outputs()) outputs.push_back(name_of(port));
  }

  Engine engine;
  std::vector<nb::object> inputs, outputs;
};

// The value for each port, in order; null where there is none. TensorFlow's ":0" may be added or left off.
inline void look_up(const nb::dict& given, const std::vector<Port>& ports, const std::vector<nb::object>& names,
                    const char* kind, std::vector<nb::handle>& found) {
  found.clear();
  for (const nb::object& name : names) found.emplace_back(PyDict_GetItem(given.ptr(), name.ptr()));
  if (std::ranges::count_if(found, &nb::handle::is_valid) == static_cast<int64_t>(given.size())) return;
  for (const auto [key, value] : given) {
    const std::string name = nb::str(key).c_str();
    auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end())
      port = std::ranges::find_if(ports, [&](const Port& p) { return p.name == name + ":0" || p.name + ":0" == name; });
    if (port == ports.end()) {
      std::string known;
      for (const Port& each : ports) known += (known.empty() ? "" : ", ") + each.name;
      throw Error("there is no " + std::string(kind) + " named '" + name + "'; the " + kind + "s are: " + known);
    }
    found[port - ports.begin()] = value;
  }
}

// A NumPy array or, given an array on the GPU, one of its kind.
inline nb::object copy_like(const Ports& ports, const Tensor& result, nb::handle gpu_array) {
  if (!gpu_array) return copy_to_numpy(result);
  return to_array(without_gil([&] { return ports.engine.copy_to(Place::gpu, result); }), gpu_array);
}

// What a Context and a Stream share.
template <class Runner>
class Caller {
 public:
  Caller(std::shared_ptr<const Ports> ports, Runner runner) : ports_(std::move(ports)), runner_(std::move(runner)) {
    runner_.cancel_when([this] { return should_stop(); });
  }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  Arrays run(const nb::dict& inputs) {
    return run(inputs, [](Runner& runner, std::span<const Tensor> tensors) { return runner.run(tensors); });
  }

  // `action` takes the runner and the inputs, and gives the outputs.
  // Those that are `deferred` are None.
  template <class Action>
  Arrays run(const nb::dict& inputs, const Action& action, std::span<const size_t> deferred = {}) {
    const Call call(*this, inputs, kDefaultStream);
    const std::span<const Tensor> results = without_gil([&] { return action(runner_, inputs_); });
    const auto on_gpu = std::ranges::find(inputs_, Place::gpu, &Tensor::place);
    if (!deferred.empty())
      gpu_input = on_gpu == inputs_.end() ? nb::object() : nb::borrow(found_[on_gpu - inputs_.begin()]);
    const nb::handle like = on_gpu == inputs_.end() ? nb::handle() : found_[on_gpu - inputs_.begin()];
    Arrays outputs;
    for (size_t i = 0; i < results.size(); ++i)
      outputs[ports_->outputs[i]] =
          std::ranges::count(deferred, i) > 0 ? nb::none() : copy_like(*ports_, results[i], like);
    return outputs;
  }

  void run_into(const nb::dict& inputs, const nb::dict& outputs, std::optional<uintptr_t> stream) {
    const Call call(*this, inputs, stream.value_or(kDefaultStream));
    const std::vector<Port>& ports = ports_->engine.outputs();
    look_up(outputs, ports, ports_->outputs, "output", found_);
    std::vector<Tensor> targets;
    for (size_t i = 0; i < ports.size(); ++i) {
      const std::optional<Tensor> view =
          found_[i] ? writable_view(found_[i], stream.value_or(kDefaultStream)) : std::nullopt;
      if (!view) throw Error("the output '" + ports[i].name + "' needs an array that is contiguous and writable");
      targets.push_back(*view);
    }
    without_gil([&] {
      stream ? runner_.enqueue(inputs_, targets, reinterpret_cast<CUstream_st*>(*stream))
             : runner_.run(inputs_, targets);
      // Its library may reuse a copy's memory as soon as the call has let go of it.
      if (stream && call.has_gpu_copy) runner_.wait();
    });
  }

  const Ports& ports() const { return *ports_; }
  const std::shared_ptr<const Ports>& shared_ports() const { return ports_; }
  void cancel() { is_cancelled_ = true; }

  // For whatever else uses the runner.
  template <class Action>
  auto use(const Action& action) {
    const Exclusive exclusive(is_busy_);
    return without_gil([&] { return action(runner_); });
  }

  std::vector<size_t> caches;  // the outputs that a stream keeps in place
  nb::object gpu_input;        // of the last call that deferred them, if it had one

 private:
  // Holds the inputs for one call.
  class Call {
   public:
    Call(Caller& caller, const nb::dict& inputs, ConsumerStream stream)
        : exclusive_(caller.is_busy_), inputs_(&caller.inputs_, [](std::vector<Tensor>* held) { held->clear(); }) {
      const std::vector<Port>& ports = caller.ports_->engine.inputs();
      caller.is_cancelled_ = false;
      look_up(inputs, ports, caller.ports_->inputs, "input", caller.found_);
      for (size_t i = 0; i < ports.size(); ++i) {
        // A stream says for itself which inputs it can do without.
        if (!caller.found_[i] && std::is_same_v<Runner, Context>)
          throw Error("the input '" + ports[i].name + "', " + to_string(ports[i].type) + ", is missing");
        Imported input =
            caller.found_[i] ? to_input(caller.found_[i], ports[i].type.dtype, ports[i].name, stream) : Imported();
        has_gpu_copy |= input.is_copy && input.tensor.place() == Place::gpu;
        inputs_->push_back(std::move(input.tensor));
      }
    }

    bool has_gpu_copy = false;

   private:
    Exclusive exclusive_;
    std::unique_ptr<std::vector<Tensor>, void (*)(std::vector<Tensor>*)> inputs_;
  };

  // Taking the GIL to look for Ctrl-C is slow, so it is done a few times a second, by the cheapest clock.
  bool should_stop() {
    constexpr int64_t kNanosecondsBetweenLooks = 100'000'000;
    if (is_cancelled_.load(std::memory_order_relaxed)) return true;
    timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    const int64_t now = time.tv_sec * 1'000'000'000 + time.tv_nsec;
    if (now < next_look_) return false;
    next_look_ = now + kNanosecondsBetweenLooks;
    const GilAcquire locked;
    return PyErr_CheckSignals() != 0;
  }

  std::shared_ptr<const Ports> ports_;
  Runner runner_;
  std::vector<nb::handle> found_;
  std::vector<Tensor> inputs_;
  std::atomic<bool> is_cancelled_ = false;
  bool is_busy_ = false;
  int64_t next_look_ = 0;
};

using PythonStream = Caller<Stream>;

inline constexpr const char* kCancelDoc = "From another thread: makes the call that is running raise Cancelled.";

PythonStream* new_stream(const std::shared_ptr<const Ports>& ports, const std::map<std::string, std::string>& ties);
void bind_stream(nb::module_& module);

}  // namespace treadle::python
