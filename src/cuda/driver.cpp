#include "cuda/driver.h"

#include <dlfcn.h>

#include "base/error.h"

namespace treadle::core::cuda {
namespace {

constexpr const char* kRemedy = "use --device cpu, or --device auto to take a GPU only where there is one";

template <class Pointer>
void look_up(void* library, const char* name, Pointer& function) {
  function = reinterpret_cast<Pointer>(dlsym(library, name));
  require(function != nullptr, "the NVIDIA driver is too old: it lacks {}; install one for CUDA {}.{} or later", name,
          CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
}

const char* reason(const Driver& functions, CUresult result) {
  const char* text = nullptr;
  functions.cuGetErrorString(result, &text);
  return text ? text : "unknown error";
}

Driver load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) fail("no GPU is available: the NVIDIA driver was not found ({})\n  {}", dlerror(), kRemedy);
  Driver loaded{};
  // cuda.h renames functions to their current versions, so the name is expanded before it is quoted.
#define TREADLE_QUOTE(name) #name
#define TREADLE_LOOK_UP(name) look_up(library, TREADLE_QUOTE(name), loaded.name);
  TREADLE_DRIVER_FUNCTIONS(TREADLE_LOOK_UP)

  CUresult result = loaded.cuInit(0);
  if (result == CUDA_SUCCESS) result = loaded.cuDeviceGet(&loaded.device, 0);
  if (result == CUDA_SUCCESS) result = loaded.cuDevicePrimaryCtxRetain(&loaded.context, loaded.device);
  if (result != CUDA_SUCCESS) fail("no GPU is available: {}\n  {}", reason(loaded, result), kRemedy);
  return loaded;
}

}  // namespace

const Driver& driver() {
  static const Driver loaded = load();
  return loaded;
}

void check(CUresult result, const char* action) {
  if (result != CUDA_SUCCESS) fail("CUDA could not {}: {}", action, reason(driver(), result));
}

}  // namespace treadle::core::cuda
