#include <filesystem>

#include "api/load.h"
#include "cli/commands.h"
#include "runtime/engine_file.h"

namespace treadle::core::cli {

int build(const ModelArguments& arguments, const std::string& engine_path) {
  std::error_code ignored;
  if (std::filesystem::equivalent(arguments.path, engine_path, ignored) && !is_engine_file(engine_path))
    throw UsageError(fmt::format("-o {} would overwrite the source model", engine_path));
  // Lowering it shows that the device can run it, and leaves that device's kernels compiled.
  const auto engine = arguments.make_engine(load_model(arguments.path, arguments.import_options()));
  Model model = engine->model().clone();
  for (const auto& [key, choice] : engine->backend().choices()) model.kernel_choices[key] = choice;
  save_engine_file(model, engine_path);
  return 0;
}

}  // namespace treadle::core::cli
