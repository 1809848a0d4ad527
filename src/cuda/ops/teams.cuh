#pragma once

// Kernels in which a team of threads works along each lane of a tensor.
#include "cuda/ops/walk.cuh"

namespace treadle::core::cuda {

inline constexpr int kMaxTeamThreads = 1024;

// A tensor seen as `count` lanes of `length` elements that lie `stride` apart.
struct Lanes {
  uint32_t count, length;
  Divisor stride;

  constexpr uint32_t first(uint32_t lane) const {
    const uint32_t inner = stride.peel(lane);
    return lane * length * stride.value + inner;
  }
};

// Both counts are powers of two. Neighbouring threads read neighbouring elements: they are of one team if lanes are
// dense, and of neighbouring teams if they are interleaved.
struct Teams {
  uint32_t members, per_block;
  bool interleaved;
};

#ifdef __CUDACC_RTC__

struct Team {
  // Teams past the last lane repeat its work, so that every thread reaches the barriers.
  __forceinline__ Team(const Teams& teams, uint32_t lanes)
      : members(teams.members), spacing(teams.interleaved ? teams.per_block : 1) {
    member = threadIdx.x / spacing & (members - 1);
    const uint32_t in_block = teams.interleaved ? threadIdx.x & (spacing - 1) : threadIdx.x / members;
    lane = min(blockIdx.x * teams.per_block + in_block, lanes - 1);
  }

  // The value of the member whose number differs from this one's in `bit`. The whole block calls it.
  template <class Value>
  __forceinline__ Value exchange(const Value& value, uint32_t bit) const {
    constexpr int kWords = divide_up(sizeof(Value), 4);
    __shared__ uint32_t board[kWords][kMaxTeamThreads];
    uint32_t words[kWords] = {};
    memcpy(words, &value, sizeof value);
    const uint32_t distance = bit * spacing;
    if (distance < 32) {
      for (int i = 0; i < kWords; ++i) words[i] = __shfl_xor_sync(~0U, words[i], distance);
    } else {
      __syncthreads();
      for (int i = 0; i < kWords; ++i) board[i][threadIdx.x] = words[i];
      __syncthreads();
      for (int i = 0; i < kWords; ++i) words[i] = board[i][threadIdx.x ^ distance];
    }
    Value other;
    memcpy(&other, words, sizeof other);
    return other;
  }

  // Gives every member the combination of all their values.
  template <class Value, class Combine>
  __forceinline__ Value reduce(Value value, Combine combine) const {
    for (uint32_t bit = 1; bit < members; bit *= 2) value = combine(value, exchange(value, bit));
    return value;
  }

  // Combines term(i) for i in [begin, end).
  template <class Value, class Term, class Combine>
  __forceinline__ Value reduce(uint32_t begin, uint32_t end, Value identity, Term term, Combine combine) const {
    Value value = identity;
#pragma unroll 4
    for (uint32_t i = begin + member; i < end; i += members) value = combine(value, term(i));
    return reduce(value, combine);
  }

  uint32_t members, spacing, member, lane;
};

#endif

}  // namespace treadle::core::cuda
