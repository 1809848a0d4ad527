#include "cuda/nvrtc.h"

#include <cuda.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "cuda/disk_cache.h"
#include "cuda/nvrtc_library.h"

namespace treadle::core::cuda {
namespace {

using Files = std::vector<const KernelFile*>;

// Adds the files that `text` names in quotes, and those that they do.
void collect_includes(std::string_view text, Files& included) {
  for (const KernelFile& file : kernel_files()) {
    if (std::ranges::count(included, &file) > 0 || text.find(fmt::format("\"{}\"", file.path)) == text.npos) continue;
    included.push_back(&file);
    collect_includes(file.text, included);
  }
}

std::vector<std::string> options_for(const Gpu& gpu) {
  return {
      fmt::format("--gpu-architecture=sm_{}{}", gpu.architecture, gpu.has_wgmma ? "a" : ""),
      fmt::format("-DHAS_CLUSTERS={:d}", gpu.has_clusters),
      fmt::format("-DHAS_WGMMA={:d}", gpu.has_wgmma),
      "--std=c++20",
      "--device-as-default-execution-space",
      "--minimal",
      "--ptxas-options=-v",
#if CUDA_VERSION >= 12090
      "--no-cache",
#endif
  };
}

void check(nvrtcResult result) {
  require(result == NVRTC_SUCCESS, "NVRTC failed: {}", nvrtc().nvrtcGetErrorString(result));
}

class Program {
 public:
  Program(const std::string& text, const Files& included) {
    std::vector<const char*> texts, paths;
    for (const KernelFile* file : included) {
      texts.push_back(file->text);
      paths.push_back(file->path);
    }
    check(nvrtc().nvrtcCreateProgram(&program_, text.c_str(), "kernel.cu", static_cast<int>(texts.size()), texts.data(),
                                     paths.data()));
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { nvrtc().nvrtcDestroyProgram(&program_); }

  std::string compile(const std::vector<std::string>& options) {
    std::vector<const char*> words;
    for (const std::string& option : options) words.push_back(option.c_str());
    const nvrtcResult result = nvrtc().nvrtcCompileProgram(program_, static_cast<int>(words.size()), words.data());
    if (result != NVRTC_SUCCESS)
      fail("a CUDA kernel did not compile ({}):\n{}", nvrtc().nvrtcGetErrorString(result), log());
    return fetch(nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN);
  }

  std::string log() const { return fetch(nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog).c_str(); }

 private:
  std::string fetch(nvrtcResult (*get_size)(nvrtcProgram, size_t*), nvrtcResult (*get)(nvrtcProgram, char*)) const {
    size_t size = 0;
    check(get_size(program_, &size));
    std::string bytes(size, '\0');
    check(get(program_, bytes.data()));
    return bytes;
  }

  nvrtcProgram program_ = nullptr;
};

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace

std::string compile(const std::string& text, const Gpu& gpu) {
  Files included;
  collect_includes(text, included);
  const std::vector<std::string> options = options_for(gpu);

  int major = 0, minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor));
  std::string everything = fmt::format("{}.{}\n{}", major, minor, text);
  for (const std::string& option : options) everything += option;
  for (const KernelFile* file : included) everything += file->text;
  const std::string key = digest(everything);

  const char* dump = std::getenv("TREADLE_CUDA_DUMP");
  if (auto cached = dump ? std::nullopt : load_cached(key)) return std::move(*cached);
  Program program(text, included);
  std::string code = program.compile(options);
  store_cached(key, code);
  if (dump) {
    write_file(fmt::format("{}/{}.cubin", dump, key), code);
    write_file(fmt::format("{}/{}.log", dump, key), text + program.log());
  }
  return code;
}

}  // namespace treadle::core::cuda
