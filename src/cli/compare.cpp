#include "treadle/compare.h"

#include "cli/bench_inputs.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace treadle::cli {

int compare(const ModelArguments& arguments, const CompareArguments& compare) {
  const Progress shown;
  BenchInputs inputs(arguments);
  Model model = inputs.load(arguments, Model::read);
  Baseline baseline{.device = compare.device, .precision = compare.precision, .tolerance = compare.tolerance};
  const size_t saved = compare.expected_folder.empty() ? 0 : model.outputs().size();
  for (size_t i = 0; i < saved; ++i)
    baseline.outputs.push_back(read_npy(fmt::format("{}/out_{}.npy", compare.expected_folder, i)));
  for (const auto& [name, path] : pairs_of(compare.expected, "--expect", "NAME=FILE.npy"))
    baseline.tensors.emplace_back(name, read_npy(path));
  const Verdict verdict = treadle::compare(std::move(model), inputs.largest(), arguments.options, baseline);
  print(stdout, verdict.report);
  return verdict.matches ? 0 : 1;
}

}  // namespace treadle::cli
