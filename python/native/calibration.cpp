#include "treadle/calibration.h"

#include "binding.h"
#include "calibration.h"
#include "treadle/utility.h"

namespace treadle::python {
namespace {

// Copies, since an iterator may hand out the same buffer each time.
std::vector<Tensors> to_samples(const Engine& engine, const nb::iterable& data) {
  std::vector<Tensors> samples;
  for (const nb::handle item : data) {
    if (!nb::isinstance<nb::dict>(item)) throw nb::type_error("each sample must be a dict of arrays, by input");
    Tensors& inputs = samples.emplace_back();
    for (const auto [key, array] : nb::borrow<nb::dict>(item)) {
      const std::string name = nb::str(key).c_str();
      inputs[name] = engine.copy_to(Place::host, to_tensor(array, std::nullopt, name));
    }
  }
  return samples;
}

void init_options(CalibrationOptions* self, const std::string& precision, const std::optional<std::string>& method,
                  double percentile, std::optional<double> max_error) {
  new (self)
      CalibrationOptions{utility::parse_precision(precision),
                         method ? std::optional(parse_range_method(*method)) : std::nullopt, percentile, max_error};
}

}  // namespace

void bind_calibration(nb::module_& module) {
  nb::class_<CalibrationOptions>(module, "CalibrationOptions")
      .def("__init__", init_options, "precision"_a, "method"_a.none(), "percentile"_a, "max_error"_a.none());
  nb::class_<Calibration>(module, "Calibration",
                          "A quantised engine, with the error it has and the layers left in floats.")
      .def_prop_ro(
          "engine", [](const Calibration& self) { return to_python(self.engine); },
          nb::sig("def engine(self) -> Engine"))
      .def_ro("error", &Calibration::error)
      .def_ro("kept", &Calibration::kept)
      .def_ro("report", &Calibration::report);
  module.def("calibrate_on_samples",
             [](nb::handle object, const nb::iterable& data, const CalibrationOptions& options) {
               const Engine& engine = engine_of(object);
               const std::vector<Tensors> samples = to_samples(engine, data);
               return without_gil([&] { return calibrate(engine, samples, options); });
             });
  module.def("calibrate_on_path", [](nb::handle object, const Path& path, const CalibrationOptions& options) {
    const Engine& engine = engine_of(object);
    return without_gil([&] { return calibrate(engine, path.string(), options); });
  });
  module.def("calibrate_from_cache", [](nb::handle object, const nb::bytes& cache, const CalibrationOptions& options) {
    const Engine& engine = engine_of(object);
    const std::string_view text(cache.c_str(), cache.size());
    return without_gil([&] { return calibrate_from_cache(engine, text, options); });
  });
  module.def("calibration_cache", [](nb::handle object, const nb::iterable& data, const CalibrationOptions& options) {
    const Engine& engine = engine_of(object);
    const std::vector<Tensors> samples = to_samples(engine, data);
    const std::string text = without_gil([&] { return calibration_cache(engine, samples, options); });
    return nb::bytes(text.data(), text.size());
  });
}

}  // namespace treadle::python
