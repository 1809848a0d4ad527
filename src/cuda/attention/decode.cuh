// Attention for a few queries, as in decoding. A block takes one query and, along gridDim.y, one split of the keys. A
// few lanes share each key. The splits' results meet in whichever block ends last. Defines: LANES.
#include "cuda/attention/problem.cuh"

using Chunk = Pack<T, kHeadChunk>;

constexpr int kTeams = kDecodeThreads / LANES;
constexpr int kKeysInFlight = 16 / sizeof(T), kKeysPerRound = kTeams * kKeysInFlight;
constexpr int kWarps = kDecodeThreads / 32, kPartialSize = VALUE_HEAD + 2;

__forceinline__ int own_column() { return threadIdx.x % LANES * kHeadChunk; }

__forceinline__ Chunk load_chunk(const T* row, int width) {
  // As whole words: left to itself, the compiler takes 16-bit elements apart under the condition.
  using Words = Pack<uint32_t, sizeof(Chunk) / 4>;
  Words words{};
  if (own_column() < width) words = *reinterpret_cast<const Words*>(row + own_column());
  return __builtin_bit_cast(Chunk, words);
}

// Copies new rows of one head to their cache.
__forceinline__ void append_rows(const AttentionArgs& args, int batch, int group, int64_t cached, int first, int step) {
  for (int row = first + threadIdx.x / LANES; row < args.keys; row += step) {
    const Chunk key = load_chunk(args.new_key.row<const T>(batch, group, row), HEAD);
    const Chunk value = load_chunk(args.new_value.row<const T>(batch, group, row), VALUE_HEAD);
    if (own_column() < HEAD)
      *reinterpret_cast<Chunk*>(args.key.row<T>(batch, group, cached + row) + own_column()) = key;
    if (own_column() < VALUE_HEAD)
      *reinterpret_cast<Chunk*>(args.value.row<T>(batch, group, cached + row) + own_column()) = value;
  }
}

// A softmax's state over some keys, for some columns.
template <int kColumns>
struct Partial {
  float maximum = -infinity(), sum = 0, outputs[kColumns] = {};

  __forceinline__ void raise_maximum(float other) {
    const float raised = fmaxf(maximum, other), correction = quick_exp2((maximum - finite_maximum(raised)) * kLog2E);
    maximum = raised;
    sum *= correction;
#pragma unroll
    for (float& output : outputs) output *= correction;
  }
  __forceinline__ float weight_of(float score) const { return quick_exp2((score - finite_maximum(maximum)) * kLog2E); }
};

// Joins stored partials, each a maximum, a sum and the outputs.
template <class Float>
__forceinline__ Partial<1> join(const Float* partials, int count, int column) {
  Partial<1> joined;
#pragma unroll 8
  for (int i = 0; i < count; ++i) joined.maximum = fmaxf(joined.maximum, partials[i * kPartialSize]);
#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    const Float* partial = partials + i * kPartialSize;
    const float weight = joined.weight_of(partial[0]);
    joined.sum += weight * partial[1];
    joined.outputs[0] += weight * partial[2 + column];
  }
  return joined;
}

// Where a head's keys and values lie, from the one with the number `first` on.
struct Rows {
  __forceinline__ Rows(const Problem& problem, const HeadTensor& key, const HeadTensor& value, int first)
      : keys(key.row<const T>(problem.batch, problem.group, -first)),
        values(value.row<const T>(problem.batch, problem.group, -first)),
        key_stride(key.strides[2]),
        value_stride(value.strides[2]) {}

  const T *keys, *values;
  int64_t key_stride, value_stride;
};

// The keys and values from `first` to `end` that a team takes at once.
template <int kCount>
struct Round {
  Chunk keys[kCount], values[kCount];

  static __forceinline__ int key_at(int first, int i) { return first + i * kTeams + threadIdx.x / LANES; }

  __forceinline__ void load(const Rows& rows, int first, int end) {
    const T* key = rows.keys + key_at(first, 0) * rows.key_stride;
    const T* value = rows.values + key_at(first, 0) * rows.value_stride;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      keys[i] = load_chunk(key, key_at(first, i) < end ? HEAD : 0);
      values[i] = load_chunk(value, key_at(first, i) < end ? VALUE_HEAD : 0);
      key += kTeams * rows.key_stride;
      value += kTeams * rows.value_stride;
    }
  }

  __forceinline__ void attend(const Problem& problem, const float* query, int first, int end,
                              Partial<kHeadChunk>& partial) const {
    float scores[kCount], maximum = -infinity();
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      float product = 0;
#pragma unroll
      for (int c = 0; c < kHeadChunk; ++c) product += query[c] * widen(keys[i].at[c]);
      product = warp_sum<LANES>(product);
      scores[i] = key_at(first, i) < end ? problem.score(product, problem.first_query, key_at(first, i)) : -infinity();
      maximum = fmaxf(maximum, scores[i]);
    }
    partial.raise_maximum(maximum);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (key_at(first, i) >= end) continue;
      const float weight = partial.weight_of(scores[i]);
      partial.sum += weight;
#pragma unroll
      for (int c = 0; c < kHeadChunk; ++c) partial.outputs[c] += weight * widen(values[i].at[c]);
    }
  }
};

// Gives thread c the block's state for column c.
__forceinline__ Partial<1> join_teams(Partial<kHeadChunk> own) {
  __shared__ float by_warp[kWarps][kPartialSize];
  own.raise_maximum(warp_reduce(own.maximum, [](float a, float b) { return fmaxf(a, b); }));
#pragma unroll
  for (int distance = LANES; distance < 32; distance *= 2) {
    own.sum += __shfl_xor_sync(~0U, own.sum, distance);
#pragma unroll
    for (float& output : own.outputs) output += __shfl_xor_sync(~0U, output, distance);
  }
  float* stored = by_warp[threadIdx.x / 32];
  if (threadIdx.x % 32 == 0) {
    stored[0] = own.maximum;
    stored[1] = own.sum;
  }
#pragma unroll
  for (int c = 0; c < kHeadChunk; ++c) {
    if (threadIdx.x % 32 < VALUE_HEAD / kHeadChunk) stored[2 + own_column() + c] = own.outputs[c];
  }
  __syncthreads();
  return join(by_warp[0], kWarps, min(threadIdx.x, VALUE_HEAD - 1));
}

// True in the block that ends last, where `state` then covers all the splits.
__forceinline__ bool join_splits(const AttentionArgs& args, int splits, Partial<1>& state) {
  float* partials = args.partials + int64_t{blockIdx.x} * gridDim.y * kPartialSize;
  float* own = partials + blockIdx.y * kPartialSize;
  if (threadIdx.x == 0) {
    own[0] = state.maximum;
    own[1] = state.sum;
  }
  if (threadIdx.x < VALUE_HEAD) own[2 + threadIdx.x] = state.outputs[0];
  __threadfence();
  __syncthreads();
  // The counter wraps to 0, ready for the next launch.
  if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(args.arrivals + blockIdx.x, splits - 1) == splits - 1))
    return false;
  __threadfence();
  state = join<volatile float>(partials, splits, min(threadIdx.x, VALUE_HEAD - 1));
  return true;
}

extern "C" __global__ void __launch_bounds__(kDecodeThreads, 2) attention(const __grid_constant__ AttentionArgs args) {
  release_next();
  Problem problem(args, 1);
  const int query = problem.first_query, first = problem.first_key(query) + blockIdx.y * args.keys_per_split;
  const int cached = problem.keys - args.keys, held = args.cached ? cached : args.keys;
  const Rows held_rows(problem, args.key, args.value, 0), new_rows(problem, args.new_key, args.new_value, cached);
  // What earlier calls cached can be fetched ahead, as constants can.
  const int cached_end = min(cached, first + args.keys_per_split);
  Round<kKeysInFlight> round;
  round.load(held_rows, first, cached_end);
#pragma unroll 1
  for (int key = first + kKeysPerRound + threadIdx.x / LANES; key < min(cached_end, first + 3 * kKeysPerRound);
       key += kTeams) {
    if (own_column() < HEAD) prefetch(held_rows.keys + key * held_rows.key_stride + own_column());
    if (own_column() < VALUE_HEAD) prefetch(held_rows.values + key * held_rows.value_stride + own_column());
  }
  await_inputs();
  problem.read_length();
  const int reach = problem.end_key(query) - problem.first_key(query);
  const int splits = reach > args.keys_per_split ? divide_up(reach, args.keys_per_split) : 1;
  if (blockIdx.y >= splits) return;
  const int end = min(problem.end_key(query), first + args.keys_per_split);
  const int held_end = min(end, held), first_new = max(first, held);

  const Chunk given = load_chunk(args.query.row<const T>(problem.batch, problem.head, query), HEAD);
  Round<1> added;
  added.load(new_rows, first_new, end);
  float own_query[kHeadChunk];
#pragma unroll
  for (int c = 0; c < kHeadChunk; ++c) own_query[c] = widen(given.at[c]);
  Partial<kHeadChunk> partial;
#pragma unroll 1
  for (int start = first; start < held_end; start += kKeysPerRound) {
    if (start > first || !args.cached) round.load(held_rows, start, held_end);
    round.attend(problem, own_query, start, held_end, partial);
  }
#pragma unroll 1
  for (int start = first_new; start < end; start += kTeams) {
    if (start > first_new) added.load(new_rows, start, end);
    added.attend(problem, own_query, start, end, partial);
  }
  if (args.cached && blockIdx.y == 0 && query == 0 && args.heads_per_group.remainder(problem.head) == 0)
    append_rows(args, problem.batch, problem.group, cached, 0, kTeams);

  Partial<1> state = join_teams(partial);
  if ((splits > 1 && !join_splits(args, splits, state)) || threadIdx.x >= VALUE_HEAD) return;
  float y = problem.is_special(state.sum) ? problem.special_output(state.sum) : state.outputs[0] / state.sum;
  if (problem.averages(state.sum)) {
#pragma unroll 4
    for (int key = 0; key < problem.averaged_keys(); ++key) y += widen(problem.value_row(key)[threadIdx.x]);
    y /= problem.averaged_keys();
  }
  problem.store(args.output.row<Y>(problem.batch, problem.head, query) + threadIdx.x, {y});
}

// For the kernels that read all keys from the caches. blockIdx.x counts the batch and the groups of heads.
extern "C" __global__ void append(const __grid_constant__ AttentionArgs args) {
  begin_kernel();
  const uint32_t groups = args.heads_per_group.quotient(args.heads.value);
  append_rows(args, blockIdx.x / groups, blockIdx.x % groups, *args.cached, blockIdx.y * kTeams, gridDim.y * kTeams);
}
