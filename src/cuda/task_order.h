#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/backend.h"

namespace treadle::core::cuda {

// The memory that a task touches.
struct Footprint {
  struct Range {
    uintptr_t begin, end;
  };
  std::vector<Range> reads, writes;

  static Footprint of(const Task& task);
};

// For each task, the earlier ones that must end before it starts, less those that the others imply.
std::vector<std::vector<int>> find_predecessors(std::span<const Footprint> tasks);

}  // namespace treadle::core::cuda
