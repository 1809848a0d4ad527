#include "cuda/gpu.h"

#include <atomic>
#include <cstdlib>

#include "base/error.h"
#include "cuda/driver.h"
#include "cuda/nvrtc.h"

namespace treadle::core::cuda {
namespace {

constexpr int kOldestArchitecture = 75;
constexpr int kHopper = 90;

int attribute(CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, driver().device), "describe the GPU");
  return value;
}

Gpu with_features(std::string name, int architecture) {
  require(architecture >= kOldestArchitecture, "the GPU must be sm_{} or later, but {} is sm_{}", kOldestArchitecture,
          name, architecture);
  const bool allowed = std::getenv("TREADLE_CUDA_NO_CLUSTERS") == nullptr;
  return {.name = std::move(name),
          .architecture = architecture,
          .has_clusters = allowed && architecture >= kHopper,
          .has_wgmma = allowed && architecture == kHopper};
}

// Finds out before a model is lowered that NVRTC does not know this GPU, or that the driver does not take its code.
void try_a_kernel(const Gpu& gpu) {
  static std::atomic<bool> has_worked = false;
  if (has_worked) return;
  const std::string code = compile("extern \"C\" __global__ void nothing() {}", gpu);
  const ContextScope scope;
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, code.data()), "load a kernel, so the driver may be too old");
  driver().cuModuleUnload(module);
  has_worked = true;
}

}  // namespace

Gpu Gpu::present() {
  char name[256] = {};
  check(driver().cuDeviceGetName(name, sizeof name - 1, driver().device), "name the GPU");
  Gpu gpu = with_features(name, 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                    attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  gpu.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  gpu.shared_bytes_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  gpu.shared_bytes_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  gpu.l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  gpu.is_present = true;
  try_a_kernel(gpu);
  return gpu;
}

Gpu Gpu::described(int architecture) {
  struct Example {
    int architecture, multiprocessors, block_kib, multiprocessor_kib, l2_mib;
  };
  // T4, A100, RTX 3090, AGX Orin, RTX 4090, H100 and RTX 5090. Each stands for the architectures up to the next.
  constexpr Example kExamples[] = {{75, 40, 64, 64, 4},    {80, 108, 163, 164, 40}, {86, 82, 99, 100, 6},
                                   {87, 16, 163, 164, 4},  {89, 128, 99, 100, 72},  {90, 132, 227, 228, 50},
                                   {120, 170, 99, 100, 96}};
  Gpu gpu = with_features("the target", architecture);
  for (const Example& example : kExamples) {
    if (example.architecture > architecture) break;
    gpu.multiprocessors = example.multiprocessors;
    gpu.shared_bytes_per_block = example.block_kib << 10;
    gpu.shared_bytes_per_multiprocessor = example.multiprocessor_kib << 10;
    gpu.l2_bytes = example.l2_mib << 20;
  }
  return gpu;
}

}  // namespace treadle::core::cuda
