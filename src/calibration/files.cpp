// Samples from .npy and .npz files.
#include <algorithm>
#include <filesystem>

#include "base/module.h"
#include "base/npy.h"
#include "base/npy_bytes.h"
#include "base/text_file.h"
#include "calibration/archive.h"
#include "calibration/samples.h"

namespace treadle::core::calibration {
namespace {

namespace fs = std::filesystem;

// The input that an array of this name is for: by its own name, or by its number after `prefix`.
std::optional<std::string> input_named(const Model& model, const std::string& name, std::string_view prefix) {
  for (size_t i = 0; i < model.input_names.size(); ++i) {
    if (find_port(model.input_names, name) == static_cast<int>(i) || name == fmt::format("{}{}", prefix, i))
      return model.input_names[i];
  }
  return std::nullopt;
}

std::vector<Sample> read_npz(const Model& model, const std::string& path) {
  std::map<std::string, std::string> members;
  reinterpret_cast<ReadArchive>(module_symbol("zip", "treadle_read_archive"))(path, members);
  std::map<std::string, Tensor> arrays;
  for (const auto& [member, bytes] : members) {
    const std::string name = member.substr(0, member.rfind(".npy"));
    const std::optional<std::string> input = input_named(model, name, "arr_");
    if (input || members.size() == 1) arrays[input.value_or(name)] = parse_npy(bytes);
  }
  return as_samples(model, arrays);
}

Source npy_source(const Model& model, const std::string& name, const std::map<std::string, std::string>& paths) {
  return named_source(name, [&model, paths] {
    std::map<std::string, Tensor> arrays;
    for (const auto& [input, path] : paths) arrays[input] = read_npy(path);
    return as_samples(model, arrays);
  });
}

}  // namespace

std::vector<std::string> files_of(const std::string& path) {
  std::error_code error;
  require(fs::exists(path, error), "{}: there is no such file or folder to calibrate on", path);
  if (!fs::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(path, error); !error && entry != fs::end(entry); entry.increment(error)) {
    if (entry->path().filename().string().starts_with('.'))
      entry.disable_recursion_pending();
    else if (entry->is_regular_file(error))
      files.push_back(entry->path());
  }
  require(!error, "cannot read the folder {}: {}", path, error.message());
  std::ranges::sort(files);
  return files;
}

std::vector<Source> array_sources(const Model& model, const std::vector<std::string>& files) {
  std::vector<Source> sources;
  std::map<fs::path, std::map<std::string, std::string>> named;  // by folder and input
  std::vector<fs::path> others;
  for (const fs::path file : files) {
    const std::string extension = lower_case(file.extension().string());
    if (extension == ".npz") sources.push_back(named_source(file, [&model, file] { return read_npz(model, file); }));
    if (extension != ".npy") continue;
    const std::optional<std::string> input = input_named(model, file.stem(), "in_");
    if (input)
      named[file.parent_path()][*input] = file;
    else
      others.push_back(file);
  }
  for (const auto& [folder, paths] : named)
    sources.push_back(npy_source(model, paths.size() == 1 ? paths.begin()->second : folder.string(), paths));
  for (const fs::path& file : others) {
    // Beside a named input lie outputs and labels; but in_0.npy, in_1.npy and so on may all be for a model's one input.
    const bool is_sample = !named.contains(file.parent_path()) || file.stem().string().starts_with("in_");
    if (is_sample) sources.push_back(npy_source(model, file, {{file.stem(), file}}));
  }
  return sources;
}

}  // namespace treadle::core::calibration
