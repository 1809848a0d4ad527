#pragma once

// The online softmax of a warp's 16 queries, in the tensor cores' layout: a thread has row lane / 4 and the one 8 below
// it, and two neighbouring columns of every eight. Defines: KEYS, how many make a tile; POSITIVE_SCALE.
#include "cuda/attention/problem.cuh"

constexpr int kScores = KEYS / 2;
// Then the scale can wait for the exponential's own multiplication.
constexpr bool kDefersScale = POSITIVE_SCALE && !HAS_SOFTCAP && BIAS == ABSENT;

// The tiles of keys that a block goes through.
struct KeyTiles {
  __forceinline__ explicit KeyTiles(const Problem& problem) : first(problem.first_key(problem.first_query) / KEYS) {
    int end_key = max(problem.end_key(problem.end_query - 1), 0);
    if (end_key > 2 * KEYS) end_key = min(end_key, problem.end_before_padding());
    count = max(divide_up(end_key, KEYS) - first, 0);
  }

  __forceinline__ int first_key(int tile) const { return (first + tile) * KEYS; }

  int first, count;
};

template <int kOutputs>
class OnlineSoftmax {
 public:
  __forceinline__ OnlineSoftmax(const Problem& problem, int first_query)
      : problem_(problem), first_query_(first_query) {}

  // Turns products into weights, and rescales the outputs so far to match them.
  __forceinline__ void weigh(float (&scores)[kScores], int first_key, float (&outputs)[kOutputs]) {
    adjust(scores, first_key);
    const float factor = kDefersScale ? problem_.args.scale * kLog2E : kLog2E;
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      float maximum = maximum_[lower];
#pragma unroll
      for (int i = lower * 2; i < kScores; i += 4) maximum = fmaxf(maximum, fmaxf(scores[i], scores[i + 1]));
      maximum = warp_reduce<4>(maximum, [](float a, float b) { return fmaxf(a, b); });
      const float shift = finite_maximum(maximum), correction = quick_exp2((maximum_[lower] - shift) * factor);
      maximum_[lower] = maximum;
      float sums[2] = {sum_[lower] * correction, 0};
#pragma unroll
      for (int value = 0; value < kScores / 2; ++value) {
        float& score = scores[index_of(lower, value)];
        // A bias may be so low that it overflows if it is scaled first.
        score = quick_exp2(kDefersScale ? fmaf(score, factor, -shift * factor) : (score - shift) * factor);
        sums[value % 2] += score;
      }
      sum_[lower] = sums[0] + sums[1];
#pragma unroll
      for (int value = 0; value < kOutputs / 2; ++value) outputs[index_of(lower, value)] *= correction;
    }
  }

  __forceinline__ void store(const float (&outputs)[kOutputs]) const {
    const int quarter = threadIdx.x % 4;
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const float sum = warp_sum<4>(sum_[lower]), inverse = 1 / sum;
      const bool exists = query(lower) < problem_.args.queries, is_special = problem_.is_special(sum);
      Y* row = problem_.args.output.row<Y>(problem_.batch, problem_.head, query(lower));
#pragma unroll
      for (int first = 0; first < VALUE_HEAD; first += 16) {
        // Neighbouring lanes trade pairs, so that a row's four lanes store 16 columns in a run.
        const int i = first / 2 + lower * 2, is_odd = quarter % 2;
        float values[4];
#pragma unroll
        for (int c = 0; c < 2; ++c) {
          const float near = outputs[i + c] * inverse, far = outputs[i + 4 + c] * inverse;
          const float traded = __shfl_xor_sync(~0U, is_odd ? near : far, 1);
          values[c] = is_odd ? traded : near;
          values[2 + c] = is_odd ? far : traded;
        }
        const int column = first + is_odd * 8 + quarter / 2 * 4;
        if (exists && !is_special && column < VALUE_HEAD) problem_.store(row + column, values);
      }
      if (!exists || !is_special) continue;
#pragma unroll 1
      for (int column = quarter; column < VALUE_HEAD; column += 4)
        problem_.store(row + column, {problem_.special_output(sum, column)});
    }
  }

 private:
  static constexpr int index_of(int lower, int value) { return value / 2 * 4 + lower * 2 + value % 2; }
  // From the thread's first.
  static constexpr int column_of(int value) { return value / 2 * 8 + value % 2; }

  __forceinline__ int query(int lower) const { return first_query_ + lower * 8 + threadIdx.x % 32 / 4; }

  __forceinline__ void adjust(float (&scores)[kScores], int first_key) const {
    const int own_key = first_key + threadIdx.x % 4 * 2;
    if constexpr (!kDefersScale || MASK != ABSENT) {
#pragma unroll
      for (int i = 0; i < kScores; ++i) {
        const int lower = i % 2, value = i / 2;
        const int row = min(query(lower), problem_.args.queries - 1),
                  key = min(own_key + column_of(value), problem_.keys - 1);
        float& score = scores[index_of(lower, value)];
        score = !kDefersScale ? problem_.score(score, row, key) : problem_.is_unmasked(row, key) ? score : -infinity();
      }
    }
    if (first_key >= problem_.first_key(first_query_ + 15) && first_key + KEYS <= problem_.end_key(first_query_))
      return;
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int first = problem_.first_key(query(lower)) - own_key, end = problem_.end_key(query(lower)) - own_key;
#pragma unroll
      for (int value = 0; value < kScores / 2; ++value) {
        if ((HAS_WINDOW && column_of(value) < first) || column_of(value) >= end)
          scores[index_of(lower, value)] = -infinity();
      }
    }
  }

  const Problem& problem_;
  const int first_query_;
  float maximum_[2] = {-infinity(), -infinity()}, sum_[2] = {0, 0};
};

// The weights of 16 keys as the left operand of an MMA.
__forceinline__ void pack_weights(const float* weights, uint32_t* words) {
#pragma unroll
  for (int i = 0; i < 4; ++i) words[i] = pack_pair<T>(weights[2 * i], weights[2 * i + 1]);
}
