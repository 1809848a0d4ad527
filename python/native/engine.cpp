// Engines, contexts and streams, with tensors by name.
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <atomic>
#include <ctime>

#include "binding.h"
#include "treadle/inspect.h"
#include "treadle/utility.h"

namespace treadle::python {
namespace {

using Arrays = nb::typed<nb::dict, nb::str, nb::any>;
using Names = std::vector<std::string>;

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
void look_up(const nb::dict& given, const std::vector<Port>& ports, const std::vector<nb::object>& names,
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
    const Call call(*this, inputs, kDefaultStream);
    const std::span<const Tensor> results = without_gil([&] { return runner_.run(inputs_); });
    const auto on_gpu = std::ranges::find(inputs_, Place::gpu, &Tensor::place);
    Arrays outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      outputs[ports_->outputs[i]] =
          on_gpu == inputs_.end()
              ? copy_to_numpy(results[i])
              : to_array(without_gil([&] { return ports_->engine.copy_to(Place::gpu, results[i]); }),
                         found_[on_gpu - inputs_.begin()]);
    }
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

  void cancel() { is_cancelled_ = true; }

  // For whatever else uses the runner.
  template <class Action>
  auto use(const Action& action) {
    const Exclusive exclusive(is_busy_);
    return without_gil([&] { return action(runner_); });
  }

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

using PythonContext = Caller<Context>;
using PythonStream = Caller<Stream>;

// The GIL guards its idle contexts.
struct PythonEngine {
  explicit PythonEngine(Engine engine) : ports(std::make_shared<Ports>(std::move(engine))) {}
  PythonEngine(const PythonEngine&) = delete;
  PythonEngine& operator=(const PythonEngine&) = delete;

  PythonContext* context() const { return new PythonContext(ports, ports->engine.context()); }

  Arrays run(const nb::dict& inputs) {
    if (idle.empty()) idle.emplace_back(context());
    const auto give_back = [this](PythonContext* used) { idle.emplace_back(used); };
    const std::unique_ptr<PythonContext, decltype(give_back)> own(idle.back().release(), give_back);
    idle.pop_back();
    return own->run(inputs);
  }

  std::shared_ptr<const Ports> ports;
  std::vector<std::unique_ptr<PythonContext>> idle;
};

// By name; for the server.
std::pair<std::map<std::string, int>, std::map<std::string, int>> row_axes(const PythonEngine& self) {
  const Engine& engine = self.ports->engine;
  const RowAxes axes = treadle::row_axes(engine);
  std::map<std::string, int> inputs, outputs;
  for (size_t i = 0; i < axes.inputs.size(); ++i) inputs[engine.inputs()[i].name] = axes.inputs[i];
  for (size_t i = 0; i < axes.outputs.size(); ++i) outputs[engine.outputs()[i].name] = axes.outputs[i];
  return {inputs, outputs};
}

void bind_options(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def(
          "__init__",
          [](Options* self, const std::string& device, const std::optional<std::string>& precision, int threads,
             const Names& keep_fp32, int64_t max_loop_trips) {
            new (self) Options{utility::parse_device(device),
                               precision ? std::optional(utility::parse_precision(*precision)) : std::nullopt, threads,
                               keep_fp32, max_loop_trips};
          },
          "device"_a, "precision"_a.none(), "threads"_a, "keep_fp32"_a, "max_loop_trips"_a);
  module.def("build", [](const Path& path, const Options& options, const Cut& cut) {
    return new PythonEngine(without_gil([&] { return build(path, options, cut); }));
  });
  module.def("build", [](const Network& network, const Options& options) {
    return new PythonEngine(without_gil([&] { return build(network, options); }));
  });
  module.def("load", [](const Path& path, const Options& options) {
    return new PythonEngine(without_gil([&] { return load(path, options); }));
  });
}

void bind_callers(nb::module_& module) {
  constexpr const char* kCancel = "From another thread: makes the call that is running raise Cancelled.";
  nb::class_<PythonContext>(module, "Context",
                            "The memory and the GPU queue for calls of an Engine. One thread at a time.")
      .def(
          "run", [](PythonContext& self, const Arrays& inputs) { return self.run(inputs); }, "inputs"_a,
          "As Engine.run.")
      .def(
          "run_into",
          [](PythonContext& self, const Arrays& inputs, const Arrays& outputs, std::optional<uintptr_t> stream) {
            self.run_into(inputs, outputs, stream);
          },
          "inputs"_a, "outputs"_a, "cuda_stream"_a = nb::none(),
          "Into the caller's arrays. Given a CUDA stream's handle, it runs in that stream's order, and does not wait.")
      .def(
          "wait", [](PythonContext& self) { self.use([](Context& context) { context.wait(); }); },
          "Until what ran on a CUDA stream is done.")
      .def(
          "output_shapes",
          [](PythonContext& self, const std::vector<Shape>& shapes) {
            return self.use([&](Context& context) { return context.output_shapes(shapes); });
          },
          "input_shapes"_a, "Both in the engine's order.")
      .def("cancel", &PythonContext::cancel, kCancel);

  nb::class_<PythonStream>(module, "Stream",
                           "Runs a sequence a chunk at a time, carrying the state. One thread at a time.")
      .def(
          "run", [](PythonStream& self, const Arrays& inputs) { return self.run(inputs); }, "inputs"_a,
          "An initial state is read on the first call after a reset alone, and is zeros if it is left out.")
      .def("reset", [](PythonStream& self) { self.use([](Stream& stream) { stream.reset(); }); })
      .def(
          "state", [](PythonStream& self) { return self.use([](Stream& stream) { return stream.state(); }); },
          "A copy, for restore().")
      .def(
          "restore",
          [](PythonStream& self, const std::vector<Tensor>& state) {
            self.use([&](Stream& stream) { stream.restore(state); });
          },
          "state"_a)
      .def("cancel", &PythonStream::cancel, kCancel);
}

}  // namespace

nb::object to_python(Engine engine) {
  return nb::cast(new PythonEngine(std::move(engine)), nb::rv_policy::take_ownership);
}

const Engine& engine_of(nb::handle object) {
  if (!nb::isinstance<PythonEngine>(object)) throw nb::type_error("expected a treadle.Engine");
  return nb::cast<PythonEngine&>(object).ports->engine;
}

void bind_engine(nb::module_& module) {
  bind_callers(module);
  nb::class_<PythonEngine>(module, "Engine",
                           "A model compiled for one device, for every input size. Threads may share it.")
      .def_prop_ro("inputs", [](const PythonEngine& self) { return types_of(self.ports->engine.inputs()); })
      .def_prop_ro("outputs", [](const PythonEngine& self) { return types_of(self.ports->engine.outputs()); })
      .def_prop_ro("device", [](const PythonEngine& self) { return to_string(self.ports->engine.device()); })
      .def_prop_ro("precision", [](const PythonEngine& self) { return to_string(self.ports->engine.precision()); })
      .def(
          "run", [](PythonEngine& self, const Arrays& inputs) { return self.run(inputs); }, "inputs"_a,
          "The outputs by name, in order: NumPy arrays or, if an input is on the GPU, arrays of its library there.")
      .def("context", &PythonEngine::context)
      .def("_row_axes", row_axes)
      .def(
          "stream",
          [](const PythonEngine& self, const std::optional<std::map<std::string, std::string>>& ties) {
            return new PythonStream(
                self.ports, without_gil([&] {
                  return self.ports->engine.stream(ties.value_or(std::map<std::string, std::string>()));
                }));
          },
          "ties"_a = nb::none(),
          "With ties, from an input to an output, each of those outputs is its input on the next call.")
      .def(
          "save", [](const PythonEngine& self, const Path& path) { self.ports->engine.save(path); }, "path"_a,
          WithoutGil())
      .def(
          "with_settings",
          [](const PythonEngine& self, const nb::kwargs& settings) {
            return new PythonEngine(with_settings(self.ports->engine, to_settings(settings)));
          },
          nb::sig("def with_settings(self, **settings: object) -> Engine"),
          "The engine with these settings for images added to its own.");
  bind_options(module);
}

}  // namespace treadle::python
