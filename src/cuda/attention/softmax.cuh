#pragma once

// The online softmax of a warp's 16 queries, in the tensor cores' layout: a thread has row lane / 4 and the one 8 below
// it, and two neighbouring columns of every eight. Defines: POSITIVE_SCALE.
#include "cuda/attention/key_tiles.cuh"

constexpr int kScores = KEYS / 2;

template <int kOutputs>
class OnlineSoftmax {
 public:
  __forceinline__ OnlineSoftmax(const Problem& problem, int first_query)
      : problem_(problem), first_query_(first_query) {}

  // Turns products into weights, and rescales the outputs so far to match them.
  __forceinline__ void weigh(float (&scores)[kScores], const KeyTiles& tiles, int tile, float (&outputs)[kOutputs]) {
    const int first_key = tiles.first_key(tile);
    const bool is_plain = tiles.is_plain(tile);
    // With no bias, the scale can wait for the exponential's own multiplication.
    const bool defers_scale = POSITIVE_SCALE && !HAS_SOFTCAP && (BIAS == ABSENT || is_plain);
    if (!defers_scale) {
#pragma unroll
      for (float& score : scores) score = problem_.scaled(score);
    }
    if (BIAS != ABSENT && !is_plain) add_bias(scores, first_key);
    if (MASK != ABSENT && !is_plain) apply_mask(scores, first_key);
    hide_out_of_reach(scores, first_key);
    exponentiate(scores, defers_scale, outputs);
  }

  __forceinline__ void store(const float (&outputs)[kOutputs]) const {
    const int quarter = threadIdx.x % 4;
    uint32_t averaging[2];  // by lane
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
      averaging[lower] = kEmpty == Empty::mean ? __ballot_sync(~0U, exists && problem_.averages(sum)) : 0;
      if (!exists || !is_special || problem_.averages(sum)) continue;
#pragma unroll 1
      for (int column = quarter; column < VALUE_HEAD; column += 4)
        problem_.store(row + column, {problem_.special_output(sum)});
    }
    if ((averaging[0] | averaging[1]) != 0) store_means(averaging);
  }

 private:
  static constexpr int index_of(int lower, int value) { return value / 2 * 4 + lower * 2 + value % 2; }
  // From the thread's first.
  static constexpr int column_of(int value) { return value / 2 * 8 + value % 2; }

  __forceinline__ int query(int lower) const { return first_query_ + lower * 8 + threadIdx.x % 32 / 4; }

  // Padding leaves many queries in a row with no key, so the warp averages the values once, a chunk to a lane.
  __forceinline__ void store_means(const uint32_t (&averaging)[2]) const {
    constexpr int kChunks = VALUE_HEAD / kHeadChunk, kKeysAtOnce = 32 / kChunks;
    const int lane = threadIdx.x % 32, first = lane / kChunks, column = lane % kChunks * kHeadChunk;
    const int count = problem_.averaged_keys();
    float sums[kHeadChunk] = {}, means[2][kHeadChunk / 2] = {};
#pragma unroll 8
    for (int key = first < kKeysAtOnce ? first : count; key < count; key += kKeysAtOnce) {
      float values[kHeadChunk];
      load_pack<kHeadChunk>(problem_.value_row(key) + column, values);
      for (int i = 0; i < kHeadChunk; ++i) sums[i] += values[i];
    }
#pragma unroll 1
    for (int other = 0; other < kKeysAtOnce; ++other) {
#pragma unroll
      for (int i = 0; i < kHeadChunk; ++i)
        means[i / 4][i % 4] += __shfl_sync(~0U, sums[i], other * kChunks + lane % kChunks) / count;
    }
#pragma unroll 1
    for (int row = first < kKeysAtOnce ? first : 16; row < 16; row += kKeysAtOnce) {
      if (((row < 8 ? averaging[0] : averaging[1]) >> (row % 8 * 4) & 1) == 0) continue;
      Y* to = problem_.args.output.row<Y>(problem_.batch, problem_.head, first_query_ + row) + column;
      for (int half = 0; half < 2; ++half) problem_.store(to + half * 4, means[half]);
    }
  }

  __forceinline__ void exponentiate(float (&scores)[kScores], bool defers_scale, float (&outputs)[kOutputs]) {
    const float scale = defers_scale ? problem_.args.scale : 1, factor = scale * kLog2E;
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      float maximum = -infinity();
#pragma unroll
      for (int i = lower * 2; i < kScores; i += 4) maximum = fmaxf(maximum, fmaxf(scores[i], scores[i + 1]));
      maximum = fmaxf(maximum_[lower], scale * warp_reduce<4>(maximum, [](float a, float b) { return fmaxf(a, b); }));
      const float shift = finite_maximum(maximum), correction = quick_exp2((maximum_[lower] - shift) * kLog2E);
      maximum_[lower] = maximum;
      // A bias may be so low that it overflows if it is scaled first.
      if (!defers_scale) {
#pragma unroll
        for (int value = 0; value < kScores / 2; ++value) scores[index_of(lower, value)] -= shift;
      }
      const float offset = defers_scale ? -shift * kLog2E : 0;
      float sums[2] = {sum_[lower] * correction, 0};
#pragma unroll
      for (int value = 0; value < kScores / 2; ++value) {
        float& score = scores[index_of(lower, value)];
        score = quick_exp2(fmaf(score, factor, offset));
        sums[value % 2] += score;
      }
      sum_[lower] = sums[0] + sums[1];
#pragma unroll
      for (int value = 0; value < kOutputs / 2; ++value) outputs[index_of(lower, value)] *= correction;
    }
  }

  // Calls `change` with each score and its element of a tensor that differs between queries.
  template <class Element, class Change>
  __forceinline__ void by_query(float (&scores)[kScores], int first_key, const HeadTensor& tensor,
                                const Change& change) const {
    const int own_key = first_key + threadIdx.x % 4 * 2;
    using Pair = Pack<Element, 2>;
    // Then the loads have constant offsets. Each touches eight cache lines, so their number sets the time.
    const bool is_dense = tensor.strides[3] == 1 && first_key + KEYS <= problem_.keys;
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const Element* row =
          tensor.row<const Element>(problem_.batch, problem_.head, min(query(lower), problem_.args.queries - 1));
      if (is_dense && reinterpret_cast<uint64_t>(row) % sizeof(Pair) == 0) {
#pragma unroll
        for (int value = 0; value < kScores / 2; value += 2) {
          const Pair pair = *reinterpret_cast<const Pair*>(row + own_key + column_of(value));
          for (int i = 0; i < 2; ++i) change(scores[index_of(lower, value + i)], pair.at[i]);
        }
      } else if (is_dense) {
#pragma unroll
        for (int value = 0; value < kScores / 2; ++value)
          change(scores[index_of(lower, value)], (row + own_key)[column_of(value)]);
      } else {
#pragma unroll
        for (int value = 0; value < kScores / 2; ++value)
          change(scores[index_of(lower, value)],
                 row[min(own_key + column_of(value), problem_.keys - 1) * tensor.strides[3]]);
      }
    }
  }

  // Of what all queries share, each lane loads one key in 32.
  __forceinline__ int lanes_key(int first_key, int column) const {
    return min(first_key + column / 32 * 32 + static_cast<int>(threadIdx.x % 32), problem_.keys - 1);
  }

  __forceinline__ void add_bias(float (&scores)[kScores], int first_key) const {
    if constexpr (BIAS == BY_QUERY) {
      by_query<BIAS_TYPE>(scores, first_key, problem_.args.bias,
                          [](float& score, BIAS_TYPE bias) { score += widen(bias); });
    } else {
      float loaded[divide_up(KEYS, 32)];
#pragma unroll
      for (int column = 0; column < KEYS; column += 32)
        loaded[column / 32] = problem_.bias(0, lanes_key(first_key, column));
#pragma unroll
      for (int value = 0; value < kScores / 2; ++value) {
        const int column = column_of(value);
        const float bias = __shfl_sync(~0U, loaded[column / 32], column % 32 + threadIdx.x % 4 * 2);
        for (int lower = 0; lower < 2; ++lower) scores[index_of(lower, value)] += bias;
      }
    }
  }

  __forceinline__ void apply_mask(float (&scores)[kScores], int first_key) const {
    const auto hide_unless = [](float& score, bool is_unmasked) { score = is_unmasked ? score : -infinity(); };
    if constexpr (MASK == BY_QUERY) {
      by_query<bool>(scores, first_key, problem_.args.mask, hide_unless);
    } else {
      uint32_t bits[divide_up(KEYS, 32)];
#pragma unroll
      for (int column = 0; column < KEYS; column += 32)
        bits[column / 32] =
            __ballot_sync(~0U, problem_.is_unmasked(0, lanes_key(first_key, column))) >> (threadIdx.x % 4 * 2);
#pragma unroll
      for (int i = 0; i < kScores; ++i) {
        const int column = column_of(i / 2);
        hide_unless(scores[index_of(i % 2, i / 2)], (bits[column / 32] >> (column % 32) & 1) != 0);
      }
    }
  }

  __forceinline__ void hide_out_of_reach(float (&scores)[kScores], int first_key) const {
    const int own_key = first_key + threadIdx.x % 4 * 2;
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
