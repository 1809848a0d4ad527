// Streams, one or many by id.
#include "caller.h"

namespace treadle::python {
namespace {

using Integers = std::vector<int64_t>;
using Ids = std::optional<Integers>;
using Inputs = std::span<const Tensor>;

// Where warnings are errors, the call raises, but the streams have moved on.
void warn_of(Stream::Ids ids) {
  constexpr size_t kMostNamed = 10;
  std::string names;
  for (const int64_t id : ids.first(std::min(ids.size(), kMostNamed)))
    names += (names.empty() ? "" : ", ") + std::to_string(id);
  if (ids.size() > kMostNamed) names += " and others";
  const GilAcquire locked;
  if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "the state of stream %s is no longer finite; reset or restore it",
                       names.c_str()) < 0)
    throw nb::python_error();
}

// Reads the caches as one call left them.
struct CacheReader {
  std::shared_ptr<const Ports> ports;
  std::function<Tensor(size_t)> read;
  nb::object gpu_input;

  nb::object operator()(const nb::str& name) const {
    const size_t output =
        std::ranges::find_if(ports->outputs, [&](const nb::object& each) { return each.equal(name); }) -
        ports->outputs.begin();
    return copy_like(*ports, without_gil([&] { return read(output); }), gpu_input);
  }
};

Arrays run_with_caches(PythonStream& self, const Arrays& inputs) {
  static const nb::handle outputs_class =
      nb::object(nb::module_::import_("treadle._outputs").attr("Outputs")).release();
  CacheReader reader{self.shared_ports()};
  const auto step = [&](Stream& stream, Inputs tensors) {
    const std::span<const Tensor> results = stream.run(tensors);
    reader.read = stream.cache_reader();
    return results;
  };
  const Arrays ready = self.run(inputs, step, self.caches);
  reader.gpu_input = std::move(self.gpu_input);
  return nb::borrow<Arrays>(outputs_class(ready, std::move(reader)));
}

Arrays run(PythonStream& self, const Arrays& inputs, const Ids& ids, const Ids& lengths) {
  if (!ids && lengths) throw Error("lengths are those of streams by id; give ids too");
  if (!ids) return self.caches.empty() ? self.run(inputs) : run_with_caches(self, inputs);
  return self.run(
      inputs, [&](Stream& stream, Inputs tensors) { return stream.run(tensors, *ids, lengths.value_or(Integers())); });
}

Arrays flush(PythonStream& self, const std::optional<Arrays>& inputs, const Ids& ids) {
  return self.run(inputs.value_or(Arrays()), [&](Stream& stream, Inputs tensors) {
    return ids ? stream.flush(tensors, *ids) : stream.flush(tensors);
  });
}

nb::typed<nb::dict, nb::str, Integers> output_lengths(PythonStream& self) {
  nb::typed<nb::dict, nb::str, Integers> lengths;
  for (size_t i = 0; i < self.ports().outputs.size(); ++i) {
    const std::span<const int64_t> steps = self.use([&](Stream& stream) { return stream.output_lengths(i); });
    lengths[self.ports().outputs[i]] = Integers(steps.begin(), steps.end());
  }
  return lengths;
}

template <auto method>
auto ask(PythonStream& self) {
  return self.use([](Stream& stream) { return (stream.*method)(); });
}

}  // namespace

PythonStream* new_stream(const std::shared_ptr<const Ports>& ports, const std::map<std::string, std::string>& ties) {
  Stream stream = without_gil([&] { return ports->engine.stream(ties); });
  stream.on_non_finite(warn_of);
  std::vector<size_t> caches = stream.keep_caches_in_place();
  auto* made = new PythonStream(ports, std::move(stream));
  made->caches = std::move(caches);
  return made;
}

void bind_stream(nb::module_& module) {
  nb::class_<CacheReader>(module, "_CacheReader").def("__call__", &CacheReader::operator());
  nb::class_<PythonStream>(
      module, "Stream", "Runs sequences a chunk at a time: one with no id, and any number by id. One thread at a time.")
      .def("run", run, "inputs"_a, "ids"_a = nb::none(), "lengths"_a = nb::none(),
           "Row i goes on with the stream ids[i], and has lengths[i] steps or all. An initial state is read on a "
           "sequence's first call alone, and is zeros if it is left out.")
      .def("output_lengths", output_lengths, "The steps in each row of each output of the last call with ids.")
      .def_prop_ro("delay", ask<&Stream::delay>, "By how many steps of the input the outputs lag, at most.")
      .def("flush", flush, "inputs"_a = nb::none(), "ids"_a = nb::none(),
           "Ends a sequence, and gives the steps that were held back. Takes the inputs that do not change with time.")
      .def(
          "reset",
          [](PythonStream& self, const Ids& ids) {
            self.use([&](Stream& stream) { ids ? stream.reset(*ids) : stream.reset(); });
          },
          "ids"_a = nb::none(), "Forgets these streams, or all.")
      .def("ids", ask<&Stream::ids>)
      .def("non_finite", ask<&Stream::non_finite>, "The ids of the streams whose state holds a NaN or an infinity.")
      .def_prop_ro("state_names", ask<&Stream::state_names>)
      .def(
          "state",
          [](PythonStream& self, std::optional<int64_t> id) {
            return self.use([&](Stream& stream) { return id ? stream.state(*id) : stream.state(); });
          },
          "id"_a = nb::none(), "A copy, for restore().")
      .def(
          "restore",
          [](PythonStream& self, const std::vector<Tensor>& state, std::optional<int64_t> id) {
            self.use([&](Stream& stream) { id ? stream.restore(state, *id) : stream.restore(state); });
          },
          "state"_a, "id"_a = nb::none())
      .def(
          "save",
          [](PythonStream& self, const Path& path, const Ids& ids, const std::string& note) {
            self.use([&](Stream& stream) { ids ? stream.save(path, *ids, note) : stream.save(path, note); });
          },
          "path"_a, "ids"_a = nb::none(), "note"_a = "",
          "These streams, or all. The file is written whole or not at all.")
      .def(
          "load",
          [](PythonStream& self, const Path& path, const Ids& ids) {
            return self.use([&](Stream& stream) { return ids ? stream.load(path, *ids) : stream.load(path); });
          },
          "path"_a, "ids"_a = nb::none(), "Replaces these streams, or all, with the file's, and returns its note.")
      .def("cancel", &PythonStream::cancel, kCancelDoc);
}

}  // namespace treadle::python
