// Engines and contexts, with tensors by name.
#include <nanobind/stl/pair.h>

#include "caller.h"
#include "treadle/inspect.h"
#include "treadle/utility.h"

namespace treadle::python {
namespace {

using Names = std::vector<std::string>;
using PythonContext = Caller<Context>;

// The GIL guards its idle contexts.
struct PythonEngine {
  explicit PythonEngine(Engine engine) : ports(std::make_shared<Ports>(std::move(engine))) {}
  PythonEngine(const PythonEngine&) = delete;
  PythonEngine& operator=(const PythonEngine&) = delete;

  PythonContext* context() const { return new PythonContext(ports, ports->engine.context()); }

  // A context that nobody else is using, until the pointer goes.
  auto borrow() {
    if (idle.empty()) idle.emplace_back(context());
    const auto give_back = [this](PythonContext* used) { idle.emplace_back(used); };
    std::unique_ptr<PythonContext, decltype(give_back)> own(idle.back().release(), give_back);
    idle.pop_back();
    return own;
  }

  Arrays run(const nb::dict& inputs) { return borrow()->run(inputs); }

  std::shared_ptr<const Ports> ports;
  std::vector<std::unique_ptr<PythonContext>> idle;
};

std::vector<Tensor> inputs_of(const Ports& ports, const nb::dict& call, nb::handle& gpu_array) {
  const std::vector<Port>& declared = ports.engine.inputs();
  std::vector<nb::handle> found;
  look_up(call, declared, ports.inputs, "input", found);
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < declared.size(); ++i) {
    const auto& [name, type] = declared[i];
    if (!found[i]) throw Error("the input '" + name + "', " + to_string(type) + ", is missing");
    if (inputs.emplace_back(to_tensor(found[i], type.dtype, name)).place() == Place::gpu) gpu_array = found[i];
  }
  return inputs;
}

// Of results that own their data.
nb::object outputs_of(const Ports& ports, const std::vector<Tensor>& results, nb::handle gpu_array) {
  nb::dict outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    const bool needs_widening = !gpu_array && results[i].dtype() == DType::bf16;
    outputs[ports.outputs[i]] = needs_widening ? copy_to_numpy(results[i]) : to_array(results[i], gpu_array);
  }
  return outputs;
}

nb::object error_object(const std::string& message) {
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
  return nb::module_::import_("treadle").attr("Error")(text);
}

nb::list run_many(PythonEngine& self, const std::vector<nb::dict>& calls, bool return_errors) {
  std::vector<std::vector<Tensor>> inputs(calls.size());
  std::vector<nb::handle> gpu_arrays(calls.size());
  std::map<size_t, std::string> refusals;
  for (size_t k = 0; k < calls.size(); ++k) {
    try {
      inputs[k] = inputs_of(*self.ports, calls[k], gpu_arrays[k]);
    } catch (const Error& error) {
      if (!return_errors) throw Error("call " + std::to_string(k) + ": " + error.what());
      refusals[k] = error.what();
    }
  }
  std::vector<std::string> errors(calls.size());
  const std::vector<std::vector<Tensor>> results =
      self.borrow()->use([&](Context& context) { return context.run_many(inputs, return_errors ? &errors : nullptr); });
  for (const auto& [k, message] : refusals) errors[k] = message;
  nb::list all;
  for (size_t k = 0; k < calls.size(); ++k)
    all.append(errors[k].empty() ? outputs_of(*self.ports, results[k], gpu_arrays[k]) : error_object(errors[k]));
  return all;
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

void bind_context(nb::module_& module) {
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
      .def("cancel", &PythonContext::cancel, kCancelDoc);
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
  bind_context(module);
  bind_stream(module);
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
      .def("run_many", run_many, "calls"_a, nb::kw_only(), "return_errors"_a = false,
           nb::sig("def run_many(self, calls: collections.abc.Sequence[dict[str, typing.Any]], *, "
                   "return_errors: bool = False) -> list[typing.Any]"),
           "As run() on each call, in shared batches. With return_errors, a call that fails gives its Error.")
      .def(
          "stream",
          [](const PythonEngine& self, const std::optional<std::map<std::string, std::string>>& ties) {
            return new_stream(self.ports, ties.value_or(std::map<std::string, std::string>()));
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
