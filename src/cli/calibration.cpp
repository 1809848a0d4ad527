#include "cli/calibration.h"

#include "cli/terminal.h"

namespace treadle::cli {
namespace {

Engine float_engine(ModelArguments arguments, Model model) {
  const std::optional<Precision> precision = arguments.options.precision;
  if (precision != Precision::int8 && precision != Precision::fp8)
    throw UsageError("--calibrate needs --precision int8 or fp8");
  arguments.options.precision = Precision::fp32;
  return arguments.build(std::move(model));
}

Engine quantized_engine(const Engine& original, const std::string& path, CalibrationOptions options,
                        Precision precision) {
  options.precision = precision;
  const Calibration result = calibrate(original, path, options);
  print(stderr, result.report + "\n");
  return result.engine;
}

Engine quantized_engine(const ModelArguments& arguments, const CalibrationArguments& calibration) {
  return CalibratedEngines(arguments, Model::read_optimized(arguments.path, arguments.cut()), calibration).quantized;
}

}  // namespace

CalibratedEngines::CalibratedEngines(const ModelArguments& arguments, Model model,
                                     const CalibrationArguments& calibration)
    : original(float_engine(arguments, std::move(model))),
      quantized(quantized_engine(original, calibration.path, calibration.options, *arguments.options.precision)) {}

int build_calibrated(const ModelArguments& arguments, const CalibrationArguments& calibration,
                     const std::string& path) {
  protect_source(arguments.path, path);
  const Progress progress;
  quantized_engine(arguments, calibration).save(path);
  return 0;
}

int export_calibrated(const ModelArguments& arguments, const CalibrationArguments& calibration,
                      const std::string& path) {
  protect_source(arguments.path, path);
  const Progress progress;
  model_of(quantized_engine(arguments, calibration)).save_onnx(path);
  return 0;
}

}  // namespace treadle::cli
