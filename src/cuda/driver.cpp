#include "cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "base/error.h"

namespace treadle::core::cuda {
namespace {

constexpr const char* kRemedy = "use --device cpu, or --device auto to take a GPU only where there is one";

constexpr const char* kForkRemedy =
    "start workers with multiprocessing's \"spawn\" or \"forkserver\" method, or fork before the GPU is first used";

Driver functions;
bool is_forked = false;

template <class Pointer>
void look_up(void* library, const char* name, Pointer& function) {
  function = reinterpret_cast<Pointer>(dlsym(library, name));
  require(function != nullptr, "the NVIDIA driver is too old: it lacks {}; install one for CUDA {}.{} or later", name,
          CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10);
}

// Kernels compiled for one major version of CUDA need a driver of that version or a later one.
void check_version(void* library) {
  decltype(&cuDriverGetVersion) get_version = nullptr;
  look_up(library, "cuDriverGetVersion", get_version);
  int version = 0;
  get_version(&version);
  require(version / 1000 >= CUDA_VERSION / 1000,
          "the NVIDIA driver is too old: it is for CUDA {}.{}, and the kernels need one for CUDA {} or later\n  {}",
          version / 1000, version % 1000 / 10, CUDA_VERSION / 1000, kRemedy);
}

// CUDA does not survive a fork. In the child every call fails, so destructors do nothing and all else throws.
void disable_after_fork() {
  is_forked = true;
#define TREADLE_DISABLE(name) functions.name = [](auto...) { return CUDA_ERROR_NOT_INITIALIZED; };
  TREADLE_DRIVER_FUNCTIONS(TREADLE_DISABLE)
  // The driver's own exit handlers crash in a child. This one runs before any that the parent had registered.
  on_exit(
      [](int status, void*) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

const char* reason(CUresult result) {
  const char* text = nullptr;
  functions.cuGetErrorString(result, &text);
  return text ? text : "unknown error";
}

const Driver& load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!library) fail("no GPU is available: the NVIDIA driver was not found ({})\n  {}", dlerror(), kRemedy);
  check_version(library);
  // cuda.h renames functions to their current versions, so the name is expanded before it is quoted.
#define TREADLE_QUOTE(name) #name
#define TREADLE_LOOK_UP(name) look_up(library, TREADLE_QUOTE(name), functions.name);
  TREADLE_DRIVER_FUNCTIONS(TREADLE_LOOK_UP)

  CUresult result = functions.cuInit(0);
  if (result == CUDA_SUCCESS) result = functions.cuDeviceGet(&functions.device, 0);
  if (result == CUDA_SUCCESS) result = functions.cuDevicePrimaryCtxRetain(&functions.context, functions.device);
  // The driver says so in a child of a process in which another library had used the GPU.
  const bool may_be_forked = result == CUDA_ERROR_NOT_INITIALIZED;
  if (result != CUDA_SUCCESS)
    fail("no GPU is available: {}\n  {}", reason(result), may_be_forked ? kForkRemedy : kRemedy);
  pthread_atfork(nullptr, nullptr, disable_after_fork);
  return functions;
}

}  // namespace

const Driver& driver() {
  static const Driver& loaded = load();
  return loaded;
}

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  require(!is_forked, "the GPU cannot be used in a process that was forked after its parent had used it\n  {}",
          kForkRemedy);
  fail("CUDA could not {}: {}", action, reason(result));
}

}  // namespace treadle::core::cuda
