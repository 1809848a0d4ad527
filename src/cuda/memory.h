#pragma once

#include "runtime/backend.h"

namespace treadle::core::cuda {

// Page-locked host memory, which has the same addresses on the GPU.
class PinnedMemory : public Memory {
 public:
  void* allocate(size_t bytes) override;
  void release(void* data) noexcept override;
  void write(void* to, const void* from_host, size_t bytes) override;
};

class DeviceMemory : public Memory {
 public:
  void* allocate(size_t bytes) override;
  void release(void* data) noexcept override;
  void write(void* to, const void* from_host, size_t bytes) override;
  Memory* mapped() override { return &pinned_; }

 private:
  PinnedMemory pinned_;
};

// For a GPU that is only described: addresses that are never read.
class AbsentMemory : public Memory {
 public:
  void* allocate(size_t /*bytes*/) override { return &placeholder_; }
  void release(void* /*data*/) noexcept override {}
  void write(void* /*to*/, const void* /*from_host*/, size_t /*bytes*/) override {}

 private:
  alignas(256) char placeholder_ = 0;
};

}  // namespace treadle::core::cuda
