#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <fstream>

#include "import/import.h"
#include "passes/optimize.h"

namespace treadle::core::fuzz {

// An empty folder for as long as the fuzzer runs, so that a model finds no other file beside it.
class ScratchFolder {
 public:
  ScratchFolder() { std::filesystem::create_directory(path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  std::string file(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() / fmt::format("treadle-fuzz-{}", getpid());
};

// The whole of an importer's fuzz target: imports the bytes as a file with this extension, and optimises the model.
inline int import_bytes(const std::string& extension, const uint8_t* data, size_t size) {
  static const ScratchFolder folder;
  const std::string path = folder.file("model" + extension);
  std::filesystem::remove(path);  // some file systems flush a file that is overwritten
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  try {
    Model model = import_model(path);
    optimize(model);
  } catch (const Error&) {
    // Refusing is right. Any other exception is a finding.
  }
  return 0;
}

}  // namespace treadle::core::fuzz
