#include <algorithm>

#include "api/compiled.h"
#include "api/model_state.h"
#include "base/file.h"
#include "base/text.h"
#include "calibration/calibrate.h"
#include "treadle/calibration.h"
#include "vision/frames.h"
#include "vision/stage.h"

namespace treadle {
namespace {

namespace calibration = core::calibration;
using api::Access;
using api::require;

void check(const CalibrationOptions& options) {
  require(options.precision == Precision::int8 || options.precision == Precision::fp8,
          "calibration is for int8 and fp8, not for {}", to_string(options.precision));
  require(options.percentile > 0 && options.percentile <= 100,
          "the percentile must be above 0 and at most 100, but is {}", options.percentile);
  require(options.max_error.value_or(0) >= 0, "the bound on the error must be at least 0, but is {}",
          options.max_error.value_or(0));
}

const core::Model& core_model(const Engine& engine) { return Access::compiled(engine)->model(); }
int threads_of(const Engine& engine) { return Access::compiled(engine)->options.threads; }

Calibration compile(const Engine& original, calibration::Outcome outcome) {
  Options options = Access::compiled(original)->options;
  options.precision.reset();
  options.keep_fp32.clear();  // the model has them
  outcome.model.settings = Access::settings(original);
  return {api::make_engine(std::move(outcome.model), options), outcome.error, outcome.kept, outcome.report};
}

// The tensors must outlive the result.
calibration::Samples samples_of(const core::Model& model, const std::vector<Tensors>& given) {
  std::vector<calibration::Source> sources;
  for (const Tensors& inputs : given) {
    sources.push_back(calibration::named_source(fmt::format("sample {}", sources.size()), [&model, &inputs] {
      std::map<std::string, core::Tensor> arrays;
      for (const auto& [name, tensor] : inputs) {
        api::port_index(model.input_names, name, "input");
        arrays[name] = core::Tensor::copy_of(api::host_view(tensor));
      }
      return calibration::as_samples(model, arrays);
    }));
  }
  return calibration::Samples(std::move(sources));
}

calibration::Source image_source(const Engine& engine, const std::string& path) {
  return [&engine, path](const calibration::Visit& visit) {
    core::vision::Cores cores(1);
    std::optional<core::vision::Stage> stage;
    core::vision::FrameReader reader({&path, 1});
    for (auto pending = reader.next(); pending; pending = reader.next()) {
      const Frame frame = std::move(*pending).finish();
      require(frame.error.empty(),
              "{}\n  calibration takes images, .npy or .npz files, or a TensorRT calibration cache", frame.error);
      if (!stage) stage.emplace(engine, cores);
      calibration::named_source(name_of(frame), [&] {
        calibration::Sample sample;
        for (const Tensor& input : stage->inputs_for(api::host_view(frame.picture)))
          sample.push_back(core::Tensor::copy_of(api::host_view(input)));
        return std::vector<calibration::Sample>{sample};
      })(visit);
    }
  };
}

}  // namespace

std::vector<std::string> range_method_names() {
  return {std::begin(calibration::kMethodNames), std::end(calibration::kMethodNames)};
}

RangeMethod parse_range_method(std::string_view word) {
  const std::vector<std::string> names = range_method_names();
  const auto found = std::ranges::find(names, word);
  require(found != names.end(), "the calibration method: expected one of {}, found '{}'", core::joined(names), word);
  return static_cast<RangeMethod>(found - names.begin());
}

Model model_of(const Engine& engine) {
  return api::ModelState{core_model(engine).clone(), "the engine", true}.to_public();
}

Calibration calibrate(const Engine& engine, const std::vector<Tensors>& samples, const CalibrationOptions& options) {
  check(options);
  const core::Model& model = core_model(engine);
  return compile(engine, calibration::calibrate(model, samples_of(model, samples), options, threads_of(engine)));
}

Calibration calibrate(const Engine& engine, const std::string& path, const CalibrationOptions& options) {
  check(options);
  const std::vector<std::string> files = calibration::files_of(path);
  if (files == std::vector{path}) {
    const auto file = core::MappedFile::open(path);
    try {
      if (calibration::is_cache(file->bytes())) return calibrate_from_cache(engine, file->bytes(), options);
    } catch (const Error& error) {
      core::fail("{}: {}", path, error.what());
    }
  }
  std::vector<calibration::Source> sources = calibration::array_sources(core_model(engine), files);
  if (sources.empty()) sources.push_back(image_source(engine, path));
  const calibration::Samples samples(std::move(sources));
  return compile(engine, calibration::calibrate(core_model(engine), samples, options, threads_of(engine)));
}

Calibration calibrate_from_cache(const Engine& engine, std::string_view cache, const CalibrationOptions& options) {
  check(options);
  return compile(engine, calibration::apply_cache(core_model(engine), cache, options));
}

std::string calibration_cache(const Engine& engine, const std::vector<Tensors>& samples,
                              const CalibrationOptions& options) {
  check(options);
  const core::Model& model = core_model(engine);
  return calibration::make_cache(model, samples_of(model, samples), options, threads_of(engine));
}

}  // namespace treadle
