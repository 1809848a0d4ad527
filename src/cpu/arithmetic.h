#pragma once

#include <algorithm>
#include <cstdint>

namespace treadle::core::cpu {

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return divide_up(a, multiple) * multiple; }

// The floats in a cache line. Buffers of different threads start at multiples of it.
inline constexpr int64_t kLine = 16;
inline constexpr int64_t kLineBytes = kLine * sizeof(float);

// A stride of at least this many bytes: an odd number of lines, so that rows fall in different sets of the cache.
constexpr int64_t skewed_stride(int64_t bytes) { return (divide_up(bytes, kLineBytes) | 1) * kLineBytes; }

// The indices [begin, end).
struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
};

// One of `parts` nearly equal pieces of [0, count), cut at multiples of `grain`.
constexpr Range share(int64_t count, int64_t part, int64_t parts, int64_t grain = 1) {
  if (parts == 1) return {0, count};
  const int64_t grains = divide_up(count, grain);
  return {std::min(count, divide_up(grains * part, parts) * grain),
          std::min(count, divide_up(grains * (part + 1), parts) * grain)};
}

}  // namespace treadle::core::cpu
