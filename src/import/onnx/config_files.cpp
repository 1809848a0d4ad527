#include "import/onnx/config_files.h"

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "base/text_file.h"

namespace treadle::core::onnx {
namespace {

constexpr size_t kMaxConfigBytes = 16 << 20;
constexpr const char *kModelConfig = "config.json", *kProcessorConfig = "preprocessor_config.json";

bool is_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

}  // namespace

void add_config_files(Model& model, const std::string& model_path) {
  if (std::ranges::none_of(model.graph->params(), [](const Value* x) { return x->type.has_rank() && x->rank() == 4; }))
    return;
  std::error_code ignored;
  std::filesystem::path folder = std::filesystem::absolute(model_path, ignored).parent_path();
  // A repository on the Hub keeps its exports in a folder of their own.
  if (folder.filename() == "onnx" && !is_file(folder / kModelConfig)) folder = folder.parent_path();
  // Many programs have a config.json.
  if (!is_file(folder / kProcessorConfig) && find_port(model.input_names, "pixel_values") < 0) return;
  for (const char* name : {kModelConfig, kProcessorConfig}) {
    const std::string path = folder / name;
    if (!is_file(path)) continue;
    const auto file = MappedFile::open(path);
    require(file->bytes().size() <= kMaxConfigBytes, "{}: expected at most {} bytes, found {}", path, kMaxConfigBytes,
            file->bytes().size());
    model.metadata[name] = checked_text(file->bytes(), path);
  }
}

}  // namespace treadle::core::onnx
