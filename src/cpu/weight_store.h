#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace treadle::core::cpu {

// Memory for packed weights, which lives as long as the back end. Weights lie in the order in which they are read,
// on huge pages where the system has them: small pages scatter over the cache's sets, so that a matrix which should
// fit it does not.
class WeightStore {
 public:
  WeightStore() = default;
  WeightStore(const WeightStore&) = delete;
  WeightStore& operator=(const WeightStore&) = delete;
  ~WeightStore();

  // Zero-filled and aligned to a cache line.
  float* allocate(int64_t floats);

 private:
  std::vector<std::span<std::byte>> mappings_;
  std::span<std::byte> free_;
};

}  // namespace treadle::core::cpu
