#include "api/devices.h"

#include <dlfcn.h>

#include "base/log.h"
#include "base/module.h"
#include "cpu/backend.h"

namespace treadle::core {
namespace {

// `automatic` asks first, so that a machine with no GPU never loads the CUDA module and its libraries.
bool has_nvidia_driver() { return dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr; }

std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options) {
  void* entry = nullptr;
  try {
    entry = module_symbol("cuda", "treadle_make_cuda_backend");
  } catch (const Error& error) {
    fail("{}; use --device cpu",
         has_nvidia_driver() ? error.what() : "cuda needs an NVIDIA GPU, but found no GPU driver");
  }
  return std::unique_ptr<Backend>(reinterpret_cast<Backend* (*)(const BackendOptions&)>(entry)(options));
}

}  // namespace

std::unique_ptr<Backend> make_backend(Device device, const BackendOptions& given) {
  // Quantisation is in the graph. What it leaves in floats takes each device's fastest safe precision.
  const bool is_quantized = given.precision == Precision::int8 || given.precision == Precision::fp8;
  BackendOptions options = given;
  if (is_quantized) options.precision = Precision::fp16;
  if (device == Device::cuda) return make_cuda_backend(options);
  if (device == Device::reference) return std::make_unique<Backend>();
  if (device == Device::automatic && has_nvidia_driver()) {
    try {
      return make_cuda_backend(options);
    } catch (const Error& error) {
      notice(fmt::format("running on the CPU: {}", error.what()));
    }
  }
  if (is_quantized) options.precision = Precision::fp32;
  if (options.precision == Precision::tf32 || options.precision == Precision::fp16)
    notice(fmt::format("the CPU computes in fp32; {} applies on a GPU", to_string(options.precision)));
  return cpu::make_backend(options);
}

}  // namespace treadle::core
