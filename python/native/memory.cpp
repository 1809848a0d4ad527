// Models that are bytes, and arrays that are addresses.
#include "treadle/memory.h"

#include <nanobind/stl/tuple.h>

#include "binding.h"
#include "treadle/inspect.h"
#include "treadle/utility.h"

namespace treadle::python {
namespace {

std::string_view contents_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

nb::object to_text(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

nb::typed<nb::dict, nb::str, nb::str> source_metadata(nb::handle self) {
  nb::dict entries;
  for (const auto& [key, value] : metadata_of(engine_of(self)))
    if (!key.starts_with("treadle.")) entries[to_text(key)] = to_text(value);
  return entries;
}

std::optional<nb::bytes> metadata_entry(nb::handle self, const std::string& key) {
  const auto& metadata = metadata_of(engine_of(self));
  return metadata.contains(key) ? std::optional(to_bytes(metadata.at(key))) : std::nullopt;
}

nb::bytes serialize_engine(nb::handle self) {
  const Engine& engine = engine_of(self);
  return to_bytes(without_gil([&] { return serialize(engine); }));
}

nb::object copy_to(nb::handle self, const std::string& place, nb::handle array) {
  if (place != "host" && place != "gpu") throw Error("place: expected host or gpu, found '" + place + "'");
  const Engine& engine = engine_of(self);
  const Tensor from = to_tensor(array, std::nullopt, "array");
  return to_array(without_gil([&] { return engine.copy_to(place == "gpu" ? Place::gpu : Place::host, from); }), array);
}

void copy_into(nb::handle self, nb::handle target, nb::handle source) {
  const Engine& engine = engine_of(self);
  const std::optional<Tensor> to = writable_view(target, kDefaultStream);
  if (!to) throw Error("the target must be an array that is contiguous and writable");
  const Tensor from = to_tensor(source, to->dtype(), "source");
  without_gil([&] { engine.copy(*to, from); });
}

// Only the class is needed here, and not the type that it holds.
void add_engine_methods(nb::class_<Engine> engine) {
  engine.def_prop_ro("metadata", source_metadata, "What the source says about itself, such as ONNX's metadata_props.")
      .def("serialize", serialize_engine, "What save() would write.")
      .def("copy_to", copy_to, "place"_a, "array"_a, R"(A copy of the array on the "host" or the "gpu".)")
      .def("_copy", copy_into)
      .def("_metadata", metadata_entry)
      .def("_options", [](nb::handle self) {
        const Options& options = options_of(engine_of(self));
        return std::tuple(to_string(options.device), options.threads, options.max_loop_trips);
      });
}

}  // namespace

void bind_memory(nb::module_& module) {
  add_engine_methods(nb::borrow<nb::class_<Engine>>(module.attr("Engine")));
  module.def("build_bytes",
             [](const nb::bytes& model, const std::string& format, const Options& options, const Cut& cut) {
               const std::string_view bytes = contents_of(model);
               return to_python(without_gil([&] { return build_from_memory(bytes, format, options, cut); }));
             });
  module.def("load_bytes", [](const nb::bytes& engine, const Options& options) {
    const std::string_view bytes = contents_of(engine);
    return to_python(without_gil([&] { return load_from_memory(bytes, options); }));
  });
  module.def("read_bytes", [](const nb::bytes& model, const std::string& format, const Cut& cut) {
    const std::string_view bytes = contents_of(model);
    return without_gil([&] { return read_from_memory(bytes, format, cut); });
  });
  module.def("view", [](uintptr_t address, nb::handle dtype, const Shape& shape, bool is_on_gpu) {
    return export_dlpack(
        Tensor::borrow(to_dtype(dtype), shape, reinterpret_cast<void*>(address), is_on_gpu ? Place::gpu : Place::host));
  });
  module.def("describe", [](nb::handle array) {
    const Tensor tensor = to_tensor(array, std::nullopt, "array");
    return std::tuple(reinterpret_cast<uintptr_t>(tensor.data()), to_string(tensor.dtype()), tensor.shape(),
                      tensor.place() == Place::gpu);
  });
}

}  // namespace treadle::python
