#pragma once

// Which keys a block's queries see, and how they score them. Defines: T and Y, the types of the operands and the
// output; HEAD and VALUE_HEAD, the head sizes; CAUSAL, HAS_WINDOW, HAS_SOFTCAP, EMPTY and GUARD, as the op has them;
// BIAS and MASK, each ABSENT, BY_KEY or BY_QUERY; BIAS_TYPE; QUANTIZE, the function for an output of bytes.
#include "cuda/attention/args.cuh"

#define ABSENT 0
#define BY_KEY 1  // the same for every query
#define BY_QUERY 2

enum class Empty { nan, zeros, mean };
constexpr Empty kEmpty = static_cast<Empty>(EMPTY);
constexpr float kLog2E = 1.44269504F;

__forceinline__ float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// What to subtract from scores whose maximum this is.
__forceinline__ float finite_maximum(float maximum) { return maximum == -infinity() ? 0 : maximum; }

// One head of one row of the batch, and a tile of its queries.
struct Problem {
  __forceinline__ Problem(const AttentionArgs& args, int tile_queries) : args(args) {
    uint32_t index = blockIdx.x;
    const int tile = args.query_tiles.peel(index);
    // The last queries have the most work, so they start first.
    first_query = (CAUSAL ? args.query_tiles.value - 1 - tile : tile) * tile_queries;
    end_query = min(first_query + tile_queries, args.queries);
    head = args.heads.peel(index);
    group = args.heads_per_group.quotient(head);
    batch = index;
    // The host writes this before it starts any kernel, so it need not wait for await_inputs().
    keys = args.keys + (args.cached ? static_cast<int>(*args.cached) : 0);
    length = keys;
  }

  // After await_inputs().
  __forceinline__ void read_length() {
    if (args.lengths) length = static_cast<int>(max(min(args.lengths[batch], int64_t{keys}), int64_t{0}));
  }

  // The keys [first_key, end_key) are within the query's reach.
  __forceinline__ int first_key(int query) const {
    return HAS_WINDOW ? max(query + keys - args.queries + 1, args.window) - args.window : 0;
  }
  __forceinline__ int end_key(int query) const {
    return CAUSAL ? min(length, query + keys - args.queries + 1) : length;
  }

  __forceinline__ float bias(int query, int key) const {
    return widen(args.bias.row<const BIAS_TYPE>(batch, head, BIAS == BY_QUERY ? query : 0)[key * args.bias.strides[3]]);
  }
  __forceinline__ bool is_unmasked(int query, int key) const {
    return args.mask.row<const bool>(batch, head, MASK == BY_QUERY ? query : 0)[key * args.mask.strides[3]];
  }

  __forceinline__ float scaled(float product) const {
    const float value = product * args.scale;
    return HAS_SOFTCAP ? args.softcap * tanhf(value / args.softcap) : value;
  }

  // The query and the key must exist.
  __forceinline__ float score(float product, int query, int key) const {
    const float value = BIAS == ABSENT ? scaled(product) : scaled(product) + bias(query, key);
    return MASK == ABSENT || is_unmasked(query, key) ? value : -infinity();
  }

  // Whether a row's output is something other than its accumulators over its sum.
  __forceinline__ bool is_special(float sum) const { return keys == 0 || sum == 0 || (GUARD && sum != sum); }

  // Whether that is the mean of the first averaged_keys() values.
  __forceinline__ bool averages(float sum) const { return kEmpty == Empty::mean && keys > 0 && sum == 0; }
  __forceinline__ int averaged_keys() const { return length > 0 ? length : keys; }
  // If not, every column of it.
  __forceinline__ float special_output(float sum) const {
    return kEmpty == Empty::nan && !GUARD && keys > 0 && sum == 0 ? not_a_number() : 0;
  }

  template <int N>
  __forceinline__ void store(Y* to, const float (&values)[N]) const {
#ifdef QUANTIZE
    *reinterpret_cast<Pack<Y, N>*>(to) = QUANTIZE(values, args.levels);
#else
    store_pack<N>(to, values);
#endif
  }

  // New rows are read where they came from, since their place in the cache may not be written yet.
  __forceinline__ const T* value_row(int key) const {
    const int cached = keys - args.keys;
    return args.cached && key >= cached ? args.new_value.row<const T>(batch, group, key - cached)
                                        : args.value.row<const T>(batch, group, key);
  }

  const AttentionArgs& args;
  int batch, head, group, first_query, end_query;
  int keys, length;  // cached ones included; those past the length may hold anything
};
