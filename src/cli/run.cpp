#include <filesystem>

#include "api/load.h"
#include "base/npy.h"
#include "base/text.h"
#include "cli/commands.h"

namespace treadle::core::cli {
namespace {

std::string first_values(const View& tensor) {
  constexpr int64_t kShown = 12;
  std::vector<std::string> words;
  for (int64_t i = 0; i < std::min(tensor.count(), kShown); ++i) {
    if (is_float(tensor.dtype))
      words.push_back(fmt::format("{:.6g}", tensor.get(i)));
    else
      words.push_back(is_unsigned(tensor.dtype) ? std::to_string(static_cast<uint64_t>(tensor.get_int(i)))
                                                : std::to_string(tensor.get_int(i)));
  }
  if (tensor.count() > kShown) words.emplace_back("...");
  return joined(words, " ");
}

void save(std::span<const View> outputs, const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require(!error, "cannot make the folder {}: {}", folder, error.message());
  for (size_t i = 0; i < outputs.size(); ++i) write_npy(fmt::format("{}/out_{}.npy", folder, i), outputs[i]);
}

}  // namespace

int run(const ModelArguments& arguments, const std::string& save_folder) {
  ImportOptions options = arguments.import_options();
  const InputFiles files = InputFiles::read(arguments.inputs);
  files.describe_in(options);
  const auto engine = arguments.make_engine(load_model(arguments.path, options));
  const Model& model = engine->model();

  std::vector<View> inputs;
  for (const std::string& name : model.input_names) {
    const Tensor* tensor = files.find(name);
    require(tensor != nullptr, "expected the input '{0}', {1}, found {2}; add --input {0}=FILE.npy", name,
            model.graph->param(inputs.size())->type, files.names.empty() ? "none" : "only " + joined(files.names));
    inputs.push_back(*tensor);
  }
  Context context(*engine);
  const std::span<const View> outputs = context.run(inputs);
  if (!save_folder.empty()) save(outputs, save_folder);
  for (size_t i = 0; i < outputs.size(); ++i)
    fmt::print("{}\t{}\t{}\n", model.output_names[i], outputs[i], first_values(outputs[i]));
  return 0;
}

}  // namespace treadle::core::cli
