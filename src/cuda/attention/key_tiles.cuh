#pragma once

// The tiles of keys that a block goes through. Defines: KEYS, how many make a tile.
#include "cuda/attention/problem.cuh"

class KeyTiles {
 public:
  __forceinline__ explicit KeyTiles(const Problem& problem)
      : first_(problem.first_key(problem.first_query) / KEYS),
        end_key_(max(problem.end_key(problem.end_query - 1), 0)),
        count_(max(divide_up(end_key_, KEYS) - first_, 0)) {}

  // Reads a mask or a bias that all queries share, to find the plain tiles and to drop those of trailing padding. The
  // first tile stays, so it may be loading meanwhile. The whole warp calls it.
  __forceinline__ void scan(const Problem& problem) {
    // Beside a key with a higher bias, one with this gets no weight.
    constexpr float kPaddingBias = -1e30F;
    constexpr bool kBiasPads = BIAS == BY_KEY && MASK == ABSENT && !HAS_WINDOW;
    constexpr int kLoadsInFlight = 8;
    if (MASK != BY_KEY && (BIAS != BY_KEY || MASK != ABSENT)) return;
    int end = 0, plain_end = kAllKeys;
#pragma unroll 1
    for (int first = threadIdx.x % 32; first < end_key_; first += 32 * kLoadsInFlight) {
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int key = min(first + 32 * i, end_key_ - 1);
        const float bias = BIAS == BY_KEY ? problem.bias(0, key) : 0;
        const bool is_unmasked = MASK == ABSENT || problem.is_unmasked(0, key);
        if (is_unmasked && !(kBiasPads && bias <= kPaddingBias)) end = key + 1;
        if (!is_unmasked || bias != 0) plain_end = min(plain_end, key);
      }
    }
    end = warp_reduce(end, [](int a, int b) { return max(a, b); });
    plain_end_ = warp_reduce(plain_end, [](int a, int b) { return min(a, b); });
    if (end > 0) count_ = min(count_, max(divide_up(end, KEYS) - first_, 1));
  }

  __forceinline__ int count() const { return count_; }
  __forceinline__ int first_key(int tile) const { return (first_ + tile) * KEYS; }
  // Whether the mask and the bias leave its scores as they are. Such tiles come first.
  __forceinline__ bool is_plain(int tile) const {
    return BIAS != BY_QUERY && MASK != BY_QUERY && first_key(tile + 1) <= plain_end_;
  }

 private:
  static constexpr int kAllKeys = 0x7fffffff;

  int first_, end_key_, count_, plain_end_ = kAllKeys;
};
