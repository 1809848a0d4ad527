// The module, with its types, its logger and custom ops.
#include <cstring>

#include "binding.h"
#include "calibration.h"
#include "treadle/random.h"

namespace treadle::python {
namespace {

using PlainSize = std::variant<int64_t, Size>;

PlainSize plain(const Size& size) { return size.value() ? PlainSize(*size.value()) : size; }

std::optional<std::vector<PlainSize>> shape_of(const Type& type) {
  if (!type.shape) return std::nullopt;
  std::vector<PlainSize> sizes;
  for (const Size& size : *type.shape) sizes.push_back(plain(size));
  return sizes;
}

template <Size (*kOperator)(const Size&, const Size&)>
void bind_operator(nb::class_<Size>& size, const char* name, const char* reflected) {
  size.def(name, [](const Size& a, const Size& b) { return plain(kOperator(a, b)); }, nb::is_operator());
  size.def(reflected, [](const Size& a, const Size& b) { return plain(kOperator(b, a)); }, nb::is_operator());
}

// The function gets copies and returns arrays, so nothing that it keeps can dangle.
void run_on_cpu(const nb::object& function, const CustomOp::Call& call) {
  nb::list inputs;
  for (const Tensor& input : call.inputs) inputs.append(copy_to_numpy(input));
  const nb::object returned = python::call(function, *inputs, **nb::cast(call.attributes));
  const bool is_several = nb::isinstance<nb::tuple>(returned) || nb::isinstance<nb::list>(returned);
  const nb::tuple results = is_several ? nb::tuple(returned) : nb::make_tuple(returned);
  if (results.size() != call.outputs.size())
    throw Error("its kernel returns " + std::to_string(results.size()) + " arrays, and its shape rule " +
                std::to_string(call.outputs.size()));
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor &output = call.outputs[i], result = to_tensor(results[i], output.dtype(), "the kernel's result");
    if (result.shape() != output.shape() || result.dtype() != output.dtype() || result.place() != Place::host)
      throw Error("its kernel returns " + to_string(Value(result).type()) + ", and its shape rule " +
                  to_string(Value(output).type()));
    if (output.bytes() > 0) std::memcpy(output.data(), result.data(), output.bytes());
  }
}

void run_on_gpu(const nb::object& function, const CustomOp::Call& call, CUstream_st* stream) {
  nb::list inputs, outputs;
  for (const Tensor& input : call.inputs) inputs.append(to_array(input));
  for (const Tensor& output : call.outputs) outputs.append(to_array(output));
  python::call(function, inputs, outputs, reinterpret_cast<uintptr_t>(stream), **nb::cast(call.attributes));
}

void register_python_op(const std::string& name, nb::callable output_types, nb::callable cpu,
                        std::optional<nb::callable> cuda, const std::optional<Attributes>& attributes) {
  CustomOp op{name, attributes.value_or(Attributes())};
  op.output_types = [rule = keep(std::move(output_types))](const std::vector<Type>& inputs, const Attributes& given) {
    return with_gil([&] {
      const nb::object types = call(*rule, *nb::cast(inputs), **nb::cast(given));
      std::vector<Type> outputs;
      if (nb::isinstance<Type>(types)) return std::vector{nb::cast<Type>(types)};
      if (!nb::try_cast(types, outputs)) throw Error("its shape rule must return a treadle.Type, or a list of them");
      return outputs;
    });
  };
  op.cpu = [kernel = keep(std::move(cpu))](const CustomOp::Call& call) {
    with_gil([&] { run_on_cpu(*kernel, call); });
  };
  if (cuda)
    op.cuda = [kernel = keep(*cuda)](const CustomOp::Call& call, CUstream_st* stream) {
      with_gil([&] { run_on_gpu(*kernel, call, stream); });
    };
  register_op(std::move(op));
}

void set_python_logger(const std::optional<nb::callable>& logger) {
  if (!logger) return set_logger({});
  set_logger([function = keep(*logger)](Severity severity, std::string_view message) {
    with_gil([&] { call(*function, severity == Severity::notice, nb::bytes(message.data(), message.size())); });
  });
}

}  // namespace

std::shared_ptr<nb::object> keep(nb::object function) {
  return {new nb::object(std::move(function)), [](nb::object* held) {
            const GilAcquire locked;
            delete held;
          }};
}

nb::typed<nb::dict, nb::str, Type> types_of(const std::vector<Port>& ports) {
  nb::dict types;
  for (const Port& port : ports) types[port.name.c_str()] = port.type;
  return types;
}

void bind_types(nb::module_& module) {
  nb::class_<Size> size(module, "Size", "The size of an axis: a name for a dynamic dimension, or arithmetic on those.");
  size.def(nb::init_implicit<int64_t>()).def(nb::init_implicit<std::string>()).def("__repr__", [](const Size& self) {
    return to_string(self);
  });
  bind_operator<operator+ >(size, "__add__", "__radd__");
  bind_operator<operator- >(size, "__sub__", "__rsub__");
  bind_operator<operator*>(size, "__mul__", "__rmul__");
  bind_operator<operator/ >(size, "__floordiv__", "__rfloordiv__");

  nb::class_<Type>(module, "Type", "What is known about a tensor before it is computed.")
      .def(
          "__init__", [](Type* self, nb::handle dtype, const Sizes& shape) { new (self) Type{to_dtype(dtype), shape}; },
          "dtype"_a, "shape"_a,
          nb::sig("def __init__(self, dtype: object, shape: collections.abc.Sequence[int | str | Size]) -> None"))
      .def_prop_ro("dtype", [](const Type& self) { return to_string(self.dtype); })
      .def_prop_ro("shape", shape_of, "None if even the rank is known only at run time.")
      .def("__repr__", [](const Type& self) { return to_string(self); });
}

NB_MODULE(_native, module) {
  // Registered ops and parsers live until the process ends, and so does whatever they refer to.
  nb::set_leak_warnings(false);
  nb::exception<Error>(module, "Error", PyExc_RuntimeError);          // NOLINT(bugprone-unused-raii)
  nb::exception<Cancelled>(module, "Cancelled", PyExc_RuntimeError);  // NOLINT(bugprone-unused-raii)
  module.attr("version") = TREADLE_VERSION;
  watch_for_exit();
  find_numpy();
  bind_types(module);
  bind_network(module);
  bind_engine(module);
  bind_vision(module);
  bind_memory(module);
  bind_calibration(module);
  bind_pickling();
  module.def("register_op", register_python_op, "name"_a, "output_types"_a, "cpu"_a, "cuda"_a = nb::none(),
             "attributes"_a = nb::none(),
             "Adds a custom op: output_types(*types, **attributes), cpu(*arrays, **attributes) and, optionally, "
             "cuda(inputs, outputs, stream, **attributes).");
  module.def(
      "load_plugin", [](const Path& path) { load_plugin(path); }, "path"_a,
      "Loads a shared library of custom ops and parsers.");
  module.def("set_seed", set_seed, "seed"_a, "Restarts the generator from which the random ops of every engine draw.");
  module.def("set_logger", set_python_logger, "logger"_a.none());
}

}  // namespace treadle::python
