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
      .def("_row_axes", row_axes)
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
