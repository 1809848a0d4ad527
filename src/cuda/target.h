#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cuda/function.h"
#include "cuda/gpu.h"
#include "lower/precision.h"
#include "runtime/backend.h"

namespace treadle::core::cpu {
class ThreadPool;
}

namespace treadle::core::cuda {

class Compiler;
class CudaStream;

// What lowering steps and kernel factories build with. It outlives the kernels, and owns all that it hands out.
class Target {
 public:
  Target(Gpu gpu, const BackendOptions& options);
  ~Target();

  const Gpu& gpu() const { return gpu_; }
  Memory& memory() { return *memory_; }

  // What the user asked for.
  Precision precision() const { return precision_; }
  // What this node's GEMMs may use: the same, or fp32 if its result must not be rounded.
  Precision precision(const Node& node) const { return exact_.contains(&node) ? Precision::fp32 : precision_; }
  const std::vector<std::string>& keep_fp32() const { return keep_fp32_; }
  void keep_exact(lower::NodeSet nodes) { exact_ = std::move(nodes); }

  // Compiled with all others, in parallel, when the back end finishes.
  const Function& function(const Source& source, const std::string& name);

  // What every stream copies with. The threads start on first use. Thread-safe.
  const Function& transfer_kernel() const { return transfer_kernel_; }
  cpu::ThreadPool& host_threads();

  // A constant on the GPU, 256-byte aligned.
  const void* upload(const void* data, size_t bytes);
  const void* upload(const View& view) { return upload(view.data, view.bytes()); }
  template <class T>
  const T* upload(const std::vector<T>& values) {
    return static_cast<const T*>(upload(values.data(), values.size() * sizeof(T)));
  }

  // Runs `action` once the functions can be launched: to time them or ask for their occupancy. Functions and actions
  // that it adds make a further round. Never runs if the GPU is not present.
  void after_compile(std::function<void(CudaStream&)> action) { actions_.push_back(std::move(action)); }

  // What timing found, kept in the engine file under the GPU's name. A recalled value is input: check it.
  const std::string* recall(const std::string& key) const;  // null if there is none
  void remember(const std::string& key, std::string value);
  const KernelChoices& choices() const { return choices_; }

  void finish();

 private:
  Gpu gpu_;
  Precision precision_;
  KernelChoices choices_;
  std::vector<std::string> keep_fp32_;
  lower::NodeSet exact_;
  std::unique_ptr<Memory> memory_;
  std::unique_ptr<Compiler> compiler_;
  const Function& transfer_kernel_;
  int host_thread_count_;
  std::once_flag has_host_threads_;
  std::unique_ptr<cpu::ThreadPool> host_threads_;
  std::vector<void*> constants_;
  std::vector<std::function<void(CudaStream&)>> actions_;
};

using lower::narrow_dtype;

}  // namespace treadle::core::cuda
