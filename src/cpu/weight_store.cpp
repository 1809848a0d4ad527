#include "cpu/weight_store.h"

#include <sys/mman.h>

#include <memory>

#include "base/error.h"
#include "cpu/arithmetic.h"

namespace treadle::core::cpu {
namespace {

constexpr size_t kHugePage = 2 << 20;
// Address space only: a page takes memory when it is first written.
constexpr size_t kMappingBytes = 256 << 20;

}  // namespace

WeightStore::~WeightStore() {
  for (const std::span<std::byte> mapping : mappings_) munmap(mapping.data(), mapping.size());
}

float* WeightStore::allocate(int64_t floats) {
  const size_t bytes = round_up(std::max<int64_t>(floats, 1), kLine) * sizeof(float);
  if (bytes > free_.size()) {
    size_t size = std::max(bytes, kMappingBytes) + kHugePage;
    void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(data != MAP_FAILED, "out of memory while packing {} bytes of weights", bytes);
    mappings_.emplace_back(static_cast<std::byte*>(data), size);
    madvise(data, size, MADV_HUGEPAGE);
    std::align(kHugePage, bytes, data, size);
    free_ = {static_cast<std::byte*>(data), size};
  }
  auto* result = reinterpret_cast<float*>(free_.data());
  free_ = free_.subspan(bytes);
  return result;
}

}  // namespace treadle::core::cpu
