// Flash attention for any GPU and precision. Each warp takes 16 queries; the values load while the keys are multiplied,
// and the other way round. Defines: WARPS; TENSOR_CORES.
#include "cuda/attention/softmax.cuh"
#include "cuda/device/mma.cuh"

constexpr int kThreads = WARPS * 32, kChunk = 16 / sizeof(T);
constexpr int kHead = round_up(HEAD, 16), kValueHead = round_up(VALUE_HEAD, 16), kOutputs = kValueHead / 2;

// Rows of kColumns elements. One more chunk in each puts neighbouring rows in different banks.
template <int kRows, int kColumns>
struct SharedTile {
  alignas(16) T rows[kRows][kColumns + kChunk];

  // Zeros stand for rows from `count` on and for columns from `width` on.
  __forceinline__ void load(const T* first, int64_t stride, int count, int width) {
    constexpr int kRowChunks = kColumns / kChunk;
#pragma unroll 4
    for (int i = threadIdx.x; i < kRows * kRowChunks; i += kThreads) {
      const int row = i / kRowChunks, column = i % kRowChunks * kChunk;
      const bool valid = row < count && column < width;
      const T* from = valid ? first + row * stride + column : first;
#if __CUDA_ARCH__ >= 800
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address(row, column)), "l"(from),
                   "r"(valid ? 16 : 0)
                   : "memory");
#else
      *reinterpret_cast<uint4*>(&rows[row][column]) = valid ? *reinterpret_cast<const uint4*>(from) : uint4{};
#endif
    }
  }

  __forceinline__ uint32_t address(int row, int column) const {
    return static_cast<uint32_t>(__cvta_generic_to_shared(&rows[row][column]));
  }
};

struct Tiles {
  SharedTile<WARPS * 16, kHead> queries;
  SharedTile<KEYS, kHead> keys;
  SharedTile<KEYS, kValueHead> values;
};

__forceinline__ void await_loads() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncthreads();
}

#if !TENSOR_CORES

__forceinline__ void multiply_keys(float (&scores)[kScores], const Tiles& tiles) {
  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, quarter = threadIdx.x % 4;
#pragma unroll 2
  for (int column = 0; column < HEAD; column += 4) {
    float queries[2][4], key[4];
    for (int lower = 0; lower < 2; ++lower) load_pack<4>(&tiles.queries.rows[row + lower * 8][column], queries[lower]);
#pragma unroll
    for (int value = 0; value < kScores / 2; ++value) {
      load_pack<4>(&tiles.keys.rows[value / 2 * 8 + quarter * 2 + value % 2][column], key);
#pragma unroll
      for (int i = 0; i < 8; ++i) scores[value / 2 * 4 + i % 2 * 2 + value % 2] += queries[i % 2][i / 2] * key[i / 2];
    }
  }
}

__forceinline__ void multiply_values(float (&outputs)[kOutputs], const float (&weights)[kScores], const Tiles& tiles) {
#pragma unroll 1
  for (int owner = 0; owner < 4; ++owner) {
#pragma unroll
    for (int value = 0; value < kScores / 2; ++value) {
      const T* row = tiles.values.rows[value / 2 * 8 + owner * 2 + value % 2] + threadIdx.x % 4 * 2;
      float weight[2], pair[2];
      for (int lower = 0; lower < 2; ++lower)
        weight[lower] = __shfl_sync(~0U, weights[value / 2 * 4 + lower * 2 + value % 2], owner, 4);
#pragma unroll
      for (int i = 0; i < kOutputs; i += 4) {
        load_pack<2>(row + i * 2, pair);
#pragma unroll
        for (int j = 0; j < 4; ++j) outputs[i + j] += weight[j / 2] * pair[j % 2];
      }
    }
  }
}

#else

template <int N>
__forceinline__ void round_operands(uint32_t (&words)[N]) {
#pragma unroll
  for (uint32_t& word : words) {
    if constexpr (sizeof(T) == 4) word = round_to_tf32(__uint_as_float(word));
  }
}

__forceinline__ void multiply_keys(float (&scores)[kScores], const Tiles& tiles) {
  const int lane = threadIdx.x % 32;
#pragma unroll 4
  for (int column = 0; column < kHead; column += 2 * kChunk) {
    uint32_t queries[4], keys[4];
    load_matrices(queries, tiles.queries.address(threadIdx.x / 32 * 16 + lane % 16, column + lane / 16 * kChunk));
    round_operands(queries);
#pragma unroll
    for (int key = 0; key < KEYS; key += 16) {
      load_matrices(keys, tiles.keys.address(key + lane / 16 * 8 + lane % 8, column + lane / 8 % 2 * kChunk));
      round_operands(keys);
      warp_mma(scores + key / 2, queries, keys[0], keys[1]);
      warp_mma(scores + key / 2 + 4, queries, keys[2], keys[3]);
    }
  }
}

__forceinline__ void multiply_values(float (&outputs)[kOutputs], const float (&weights)[kScores], const Tiles& tiles) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int key = 0; key < KEYS; key += 2 * kChunk) {
    const float* own = weights + key / 2;
    if constexpr (sizeof(T) == 2) {
      uint32_t words[4], values[4];
      pack_weights(own, words);
#pragma unroll
      for (int column = 0; column < kValueHead; column += 16) {
        load_matrices<true>(values, tiles.values.address(key + lane % 16, column + lane / 16 * 8));
        warp_mma(outputs + column / 2, words, values[0], values[1]);
        warp_mma(outputs + column / 2 + 4, words, values[2], values[3]);
      }
    } else {
      // The MMA wants keys 4 apart where a thread has neighbours. The order is free if the values follow it.
      const uint32_t words[4] = {round_to_tf32(own[0]), round_to_tf32(own[2]), round_to_tf32(own[1]),
                                 round_to_tf32(own[3])};
#pragma unroll
      for (int column = 0; column < kValueHead; column += 8) {
        const auto value = [&](int i) {
          return round_to_tf32(widen(tiles.values.rows[key + lane % 4 * 2 + i][column + lane / 4]));
        };
        warp_mma(outputs + column / 2, words, value(0), value(1));
      }
    }
  }
}

#endif

extern "C" __global__ void __launch_bounds__(kThreads) attention(const __grid_constant__ AttentionArgs args) {
  extern __shared__ __align__(16) char shared_memory[];
  Tiles& shared = *reinterpret_cast<Tiles*>(shared_memory);
  Problem problem(args, WARPS * 16);
  begin_kernel();
  problem.read_length();
  KeyTiles tiles(problem);
  const auto load = [&](auto& tile, const HeadTensor& from, int index, int width) {
    const int first = tiles.first_key(index);
    tile.load(from.row<const T>(problem.batch, problem.group, first), from.strides[2], problem.length - first, width);
  };
  if (tiles.count() > 0) {
    shared.queries.load(args.query.row<const T>(problem.batch, problem.head, problem.first_query),
                        args.query.strides[2], problem.end_query - problem.first_query, HEAD);
    load(shared.keys, args.key, 0, HEAD);
  }
  tiles.scan(problem);

  OnlineSoftmax<kOutputs> softmax(problem, problem.first_query + threadIdx.x / 32 * 16);
  float outputs[kOutputs] = {};
#pragma unroll 1
  for (int tile = 0; tile < tiles.count(); ++tile) {
    await_loads();
    load(shared.values, args.value, tile, VALUE_HEAD);
    float scores[kScores] = {};
    multiply_keys(scores, shared);
    softmax.weigh(scores, tiles, tile, outputs);
    await_loads();
    if (tile + 1 < tiles.count()) load(shared.keys, args.key, tile + 1, HEAD);
    multiply_values(outputs, scores, shared);
  }
  softmax.store(outputs);
}
