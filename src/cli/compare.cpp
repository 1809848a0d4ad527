#include "treadle/compare.h"

#include "cli/bench_inputs.h"
#include "cli/calibration.h"
#include "cli/terminal.h"

namespace treadle::cli {
namespace {

Baseline baseline_of(const Model& model, const CompareArguments& compare) {
  Baseline baseline{.device = compare.device, .precision = compare.precision, .tolerance = compare.tolerance};
  const size_t saved = compare.expected_folder.empty() ? 0 : model.outputs().size();
  for (size_t i = 0; i < saved; ++i)
    baseline.outputs.push_back(read_npy(fmt::format("{}/out_{}.npy", compare.expected_folder, i)));
  for (const auto& [name, path] : pairs_of(compare.expected, "--expect", "NAME=FILE.npy"))
    baseline.tensors.emplace_back(name, read_npy(path));
  return baseline;
}

int report(const Verdict& verdict) {
  print(stdout, verdict.report);
  return verdict.matches ? 0 : 1;
}

}  // namespace

int compare(const ModelArguments& arguments, const CompareArguments& compare) {
  const Progress shown;
  BenchInputs inputs(arguments);
  Model model = inputs.load(arguments, Model::read);
  const Baseline baseline = baseline_of(model, compare);
  return report(treadle::compare(std::move(model), inputs.largest(), arguments.options, baseline));
}

int compare_calibrated(const ModelArguments& arguments, const CalibrationArguments& calibration,
                       const CompareArguments& compare) {
  const Progress shown;
  BenchInputs inputs(arguments);
  const CalibratedEngines engines(arguments, inputs.load(arguments, Model::read), calibration);
  Model model = model_of(engines.quantized);
  Baseline baseline = baseline_of(model, compare);
  if (baseline.outputs.empty() && baseline.tensors.empty()) {
    Context context = engines.original.context();
    for (const Tensor& output : context.run(inputs.largest()))
      baseline.outputs.push_back(engines.original.copy_to(Place::host, output));
  }
  Options options = arguments.options;
  options.precision.reset();
  return report(treadle::compare(std::move(model), inputs.largest(), options, baseline));
}

}  // namespace treadle::cli
