#pragma once

#include "cuda/driver.h"
#include "cuda/stream.h"

namespace treadle::core::cuda {

// A Launch in the driver's terms, for a stream and for a recording alike.
class LaunchConfig {
 public:
  // Throws if the grid is too large.
  explicit LaunchConfig(const Launch& shape);
  LaunchConfig(const LaunchConfig&) = delete;
  LaunchConfig& operator=(const LaunchConfig&) = delete;

  void add(const CUlaunchAttribute& attribute) { attributes_[config_.numAttrs++] = attribute; }
  CUlaunchConfig& get() { return config_; }

 private:
  CUlaunchAttribute attributes_[3];
  CUlaunchConfig config_;
};

inline LaunchConfig::LaunchConfig(const Launch& shape) {
  const auto& [grid, threads, shared_bytes, cluster, cooperative] = shape;
  require(grid.x <= 0x7fffffff && grid.y <= 0xffff && grid.z <= 0xffff,
          "the input is too large for the GPU: it takes {} x {} x {} blocks", grid.x, grid.y, grid.z);
  const auto word = [](int64_t value) { return static_cast<unsigned>(value); };
  config_ = {
      word(grid.x), word(grid.y), word(grid.z), word(threads), 1, 1, word(shared_bytes), nullptr, attributes_, 0};
  if (cluster.x * cluster.y * cluster.z > 1) {
    add({.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
         .value = {.clusterDim = {word(cluster.x), word(cluster.y), word(cluster.z)}}});
  }
  if (cooperative) add({.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value = {.cooperative = 1}});
}

}  // namespace treadle::core::cuda
