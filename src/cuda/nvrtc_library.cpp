#include "cuda/nvrtc_library.h"

#include <cuda.h>
#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "base/error.h"

namespace treadle::core::cuda {
namespace {

using Path = std::filesystem::path;

constexpr int kMajorVersion = CUDA_VERSION / 1000;

// In a wheel, this module lies in site-packages/treadle.
Path python_package_folder() {
  Dl_info module = {};
  dladdr(reinterpret_cast<const void*>(&python_package_folder), &module);
  const Path package = Path(module.dli_fname).parent_path();
  if (package.filename() != "treadle" || !exists(package / "__init__.py")) return {};
  return package.parent_path() / "nvidia" / (kMajorVersion >= 13 ? fmt::format("cu{}", kMajorVersion) : "cuda_nvrtc") /
         "lib";
}

void* open_library() {
  const std::string name = fmt::format("libnvrtc.so.{}", kMajorVersion);
  for (const Path& folder : {python_package_folder(), Path(), Path(TREADLE_TOOLKIT_LIBRARIES)})
    if (void* library = dlopen((folder / name).c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
  fail(
      "the GPU's kernels are compiled by NVRTC, and {} was not found\n  pip install 'treadle[cuda]', or install the "
      "CUDA {} toolkit",
      name, kMajorVersion);
}

// NVRTC opens this by its bare name, which the loader finds only on its path or among the libraries already loaded.
void open_builtins(void* library, const Nvrtc& functions) {
  link_map* loaded = nullptr;
  int major = 0, minor = 0;
  if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return;
  functions.nvrtcVersion(&major, &minor);
  const std::string name = fmt::format("libnvrtc-builtins.so.{}.{}", major, minor);
  dlopen(Path(loaded->l_name).replace_filename(name).c_str(), RTLD_LAZY | RTLD_LOCAL);
}

Nvrtc load() {
  void* library = open_library();
  Nvrtc functions{};
#define TREADLE_LOOK_UP(name)                                                         \
  functions.name = reinterpret_cast<decltype(functions.name)>(dlsym(library, #name)); \
  require(functions.name != nullptr, "NVRTC is too old: it lacks {}", #name);
  TREADLE_NVRTC_FUNCTIONS(TREADLE_LOOK_UP)
  open_builtins(library, functions);
  return functions;
}

}  // namespace

const Nvrtc& nvrtc() {
  static const Nvrtc loaded = load();
  return loaded;
}

}  // namespace treadle::core::cuda
