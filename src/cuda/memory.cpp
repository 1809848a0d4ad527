#include "cuda/memory.h"

#include <algorithm>
#include <cstring>

#include "cuda/driver.h"

namespace treadle::core::cuda {

void* PinnedMemory::allocate(size_t bytes) {
  const ContextScope scope;
  void* data = nullptr;
  check(driver().cuMemAllocHost(&data, bytes), "lock pages of the host's memory");
  return data;
}

void PinnedMemory::release(void* data) noexcept {
  const ContextScope scope;
  driver().cuCtxSynchronize();
  driver().cuMemFreeHost(data);
}

void PinnedMemory::write(void* to, const void* from_host, size_t bytes) { std::memcpy(to, from_host, bytes); }

void* DeviceMemory::allocate(size_t bytes) {
  const ContextScope scope;
  CUdeviceptr data = 0;
  const CUresult result = driver().cuMemAlloc(&data, std::max<size_t>(bytes, 16));
  require(result != CUDA_ERROR_OUT_OF_MEMORY,
          "the GPU is out of memory: {} MiB more are needed\n  use a smaller input or batch, or fewer contexts",
          (bytes >> 20) + 1);
  check(result, "allocate memory");
  return reinterpret_cast<void*>(data);
}

void DeviceMemory::release(void* data) noexcept {
  if (!data) return;
  const ContextScope scope;
  driver().cuCtxSynchronize();
  driver().cuMemFree(address(data));
}

void DeviceMemory::write(void* to, const void* from_host, size_t bytes) {
  if (bytes == 0) return;
  const ContextScope scope;
  check(driver().cuMemcpyAsync(address(to), address(from_host), bytes, CU_STREAM_PER_THREAD), "upload a constant");
  check(driver().cuStreamSynchronize(CU_STREAM_PER_THREAD), "upload a constant");
}

}  // namespace treadle::core::cuda
