#pragma once

#include <algorithm>
#include <bit>

#include "cuda/ops/teams.cuh"
#include "cuda/ops/walk.h"

namespace treadle::core::cuda {

// Lanes that run along axes [first, last) of a tensor that is not empty.
inline Lanes lanes_along(const Shape& shape, int first, int last) {
  const auto length = static_cast<uint32_t>(shape.count(first, last));
  return {checked_count(shape) / length, length, Divisor(shape.count(last, shape.rank()))};
}

inline Lanes lanes_along(const Shape& shape, int64_t axis) {
  const int along = normalize_axis(axis, shape.rank());
  return lanes_along(shape, along, along + 1);
}

// Teams grow until they fill the GPU or run short of elements, and if they can, until a member has at most `share`.
inline Teams choose_teams(const Gpu& gpu, uint32_t lanes, uint32_t length, bool interleaved, uint32_t share = ~0U) {
  constexpr uint32_t kWarp = 32;
  const uint32_t fewest_per_block = interleaved ? std::min(kWarp, std::bit_ceil(lanes)) : 1;
  const int64_t enough_threads = int64_t{gpu.multiprocessors} * kMaxTeamThreads;
  uint32_t members = 1;
  while (members * fewest_per_block < kMaxTeamThreads && 2 * members < length &&
         (int64_t{lanes} * members < enough_threads || members * fewest_per_block < kWarp ||
          divide_up(length, members) > share)) {
    members *= 2;
  }
  return {members, std::max(fewest_per_block, kWalkThreads / members), interleaved};
}

inline Teams choose_teams(const Gpu& gpu, const Lanes& lanes, uint32_t share = ~0U) {
  return choose_teams(gpu, lanes.count, lanes.length, lanes.stride.value > 1, share);
}

inline Launch team_each(const Teams& teams, uint32_t lanes) {
  return {.grid = {divide_up(lanes, teams.per_block)}, .threads = static_cast<int>(teams.members * teams.per_block)};
}

}  // namespace treadle::core::cuda
