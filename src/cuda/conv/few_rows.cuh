// A GEMM of up to 16 rows, whose time is that of streaming its weights. A tile is GROUPS groups of 8 columns, and the
// block's WARPS warps divide the depth, STEPS steps each at a time. The weights go from their packed form straight to
// registers, while the kernels before this one still run. Defines: those; DEPTH; X and OPERAND; NORM, which is 0, or 1
// to give each row of x a mean of 0 and a variance of 1 first, or 2 for a mean square of 1.
#include "cuda/conv/packs.cuh"
#include "cuda/device/mma.cuh"

constexpr int kChunk = 8, kStepDepth = kStepBytes / sizeof(OPERAND), kSteps = divide_up(DEPTH, kStepDepth);
constexpr int kThreads = WARPS * 32, kColumns = GROUPS * 8;
// Of each step, a thread has two chunks of one column and of one or two rows. An MMA's order of the depth is free if
// both its operands follow it, so each chunk simply makes two MMAs.
constexpr int kChunks = 2 * STEPS;
constexpr bool kHoldsAllSteps = kSteps <= WARPS * STEPS;

__forceinline__ int own_row(int lower) { return threadIdx.x % 32 / 4 + lower * 8; }
__forceinline__ int own_step(int first, int chunk) { return first + threadIdx.x / 32 * STEPS + chunk / 2; }
__forceinline__ int chunk_in_step(int chunk) { return chunk % 2 * 4 + threadIdx.x % 4; }
__forceinline__ int own_depth(int first, int chunk) {
  return own_step(first, chunk) * kStepDepth + chunk_in_step(chunk) * kChunk;
}

using Weights = uint4[kChunks][GROUPS];

__forceinline__ void load_weights(Weights& weights, const FewRowsArgs& args, int tile, int first) {
#pragma unroll
  for (int i = 0; i < kChunks * GROUPS; ++i) {
    const int chunk = i / GROUPS, step = own_step(first, chunk);
    const char* from = static_cast<const char*>(args.weights) +
                       (int64_t{step} * round_up(args.out.channels, kUnitColumns) + tile * kColumns) * kStepBytes +
                       chunk_offset(i % GROUPS * 8 + own_row(0), chunk_in_step(chunk));
    uint4& to = weights[chunk][i % GROUPS] = {};
    if (step < kSteps) {
      asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to.x), "=r"(to.y), "=r"(to.z), "=r"(to.w)
                   : "l"(from));
    }
  }
}

// Each warp finds the mean and the squared deviations of its own part of a row, and then all join them.
template <int kHalves>
__forceinline__ void normalize(float (&values)[kHalves][kChunks][kChunk], float epsilon) {
  __shared__ float2 by_warp[kHalves * 8][WARPS];
  const auto count_of = [](int warp) {
    return static_cast<float>(min(STEPS * kStepDepth, DEPTH - warp * STEPS * kStepDepth));
  };
#pragma unroll
  for (int lower = 0; lower < kHalves; ++lower) {
    float sums[kChunks] = {}, mean = 0, squares = 0;
#pragma unroll
    for (int i = 0; NORM == 1 && i < kChunks * kChunk; ++i)
      sums[i % kChunks] += values[lower][i % kChunks][i / kChunks];
#pragma unroll
    for (const float sum : sums) mean += sum;
    mean = NORM == 1 ? warp_sum<4>(mean) * __frcp_rn(count_of(threadIdx.x / 32)) : 0;
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      float sum = 0;
#pragma unroll
      for (const float value : values[lower][chunk]) sum += (value - mean) * (value - mean);
      if (own_depth(0, chunk) < DEPTH) squares += sum;
    }
    by_warp[own_row(lower)][threadIdx.x / 32] = {mean, warp_sum<4>(squares)};
  }
  __syncthreads();
#pragma unroll
  for (int lower = 0; lower < kHalves; ++lower) {
    const float2* parts = by_warp[own_row(lower)];
    float mean = 0, squares = 0;
#pragma unroll
    for (int warp = threadIdx.x % 4; warp < WARPS; warp += 4) mean += parts[warp].x * count_of(warp);
    mean = warp_sum<4>(mean) * (1.0F / DEPTH);
#pragma unroll
    for (int warp = threadIdx.x % 4; warp < WARPS; warp += 4)
      squares += parts[warp].y + (parts[warp].x - mean) * (parts[warp].x - mean) * count_of(warp);
    const float factor = rsqrtf(warp_sum<4>(squares) * (1.0F / DEPTH) + epsilon);
#pragma unroll
    for (int i = 0; i < kChunks * kChunk; ++i) {
      float& value = values[lower][i / kChunk][i % kChunk];
      value = own_depth(0, i / kChunk) < DEPTH ? (value - mean) * factor : 0;
    }
  }
}

// The thread's chunks of x, as operands.
template <int kHalves>
__forceinline__ void load_rows(Bits<16> (&rows)[kHalves][kChunks], const FewRowsArgs& args, int first) {
  float values[kHalves][kChunks][kChunk];
#pragma unroll
  for (int i = 0; i < kHalves * kChunks; ++i) {
    const int lower = i / kChunks, chunk = i % kChunks, depth = own_depth(first, chunk);
    const X* from = static_cast<const X*>(args.x) + own_row(lower) * DEPTH + depth;
    const bool exists = own_row(lower) < args.rows && depth < DEPTH;
    if constexpr (NORM == 0 && kSame<X, OPERAND>) {
      rows[lower][chunk] = load_if(exists, reinterpret_cast<const Bits<16>*>(from));
    } else {
      const auto given = load_if(exists, reinterpret_cast<const Pack<X, kChunk>*>(from));
      load_pack<kChunk>(given.at, values[lower][chunk]);
    }
  }
  if constexpr (NORM != 0) normalize(values, args.epsilon);
#pragma unroll
  for (int i = 0; (NORM != 0 || !kSame<X, OPERAND>) && i < kHalves * kChunks; ++i)
    store_pack<kChunk>(reinterpret_cast<OPERAND*>(&rows[i / kChunks][i % kChunks]), values[i / kChunks][i % kChunks]);
}

// One of a tile's results. Threads take them in turn.
struct Output {
  __forceinline__ void locate(const FewRowsArgs& args, int tile, int round) {
    const int index = round * kThreads + threadIdx.x, row = index / kColumns;
    const int channel = channel_of_column(tile * kColumns + index % kColumns, RUN);
    offset = row < args.rows && channel < args.out.channels ? row * args.out.stride + channel : -1;
    bias = offset >= 0 ? args.out.bias[channel] : 0;
  }

  int offset;  // -1 if there is no such result
  float bias;
  RESIDUAL residual;
};

template <int kHalves>
__forceinline__ void multiply(const FewRowsArgs& args) {
  constexpr int kResults = kHalves * 8 * kColumns, kRounds = divide_up(kResults, kThreads);
  __shared__ float partials[WARPS][kResults];
  // The kernels after this one may fetch their weights too.
  release_next();
  Weights weights;
  load_weights(weights, args, blockIdx.x, 0);
  Output outputs[kRounds];
#pragma unroll
  for (int round = 0; round < kRounds; ++round) outputs[round].locate(args, blockIdx.x, round);
  await_inputs();

  Bits<16> rows[kHalves][kChunks];
#pragma unroll 1
  for (int tile = blockIdx.x; tile < args.tiles; tile += gridDim.x) {
#pragma unroll
    for (Output& output : outputs) {
      if (HAS_RESIDUAL && output.offset >= 0)
        output.residual = static_cast<const RESIDUAL*>(args.out.residual)[output.offset];
    }
    float accumulators[GROUPS][4] = {};
#pragma unroll 1
    for (int first = 0; first < kSteps; first += WARPS * STEPS) {
      if (first > 0) load_weights(weights, args, tile, first);
      if (!kHoldsAllSteps || tile == blockIdx.x) load_rows(rows, args, first);
#pragma unroll
      for (int i = 0; i < kChunks * GROUPS; ++i) {
        const Bits<16> upper = rows[0][i / GROUPS], lower = kHalves == 2 ? rows[kHalves - 1][i / GROUPS] : Bits<16>{};
        const uint4& w = weights[i / GROUPS][i % GROUPS];
        warp_mma(accumulators[i % GROUPS], {upper.at[0], lower.at[0], upper.at[1], lower.at[1]}, w.x, w.y);
        warp_mma(accumulators[i % GROUPS], {upper.at[2], lower.at[2], upper.at[3], lower.at[3]}, w.z, w.w);
      }
    }
    const int next = tile + gridDim.x;
    if (next < args.tiles) load_weights(weights, args, next, 0);

#pragma unroll
    for (int i = 0; i < kHalves * GROUPS; ++i) {
      const int lower = i / GROUPS, group = i % GROUPS;
      store_pack<2>(&partials[threadIdx.x / 32][own_row(lower) * kColumns + group * 8 + threadIdx.x % 4 * 2],
                    accumulators[group] + lower * 2);
    }
    __syncthreads();
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      Output& output = outputs[round];
      if (output.offset >= 0) {
        float total[1] = {output.bias};
#pragma unroll
        for (int warp = 0; warp < WARPS; ++warp) total[0] += partials[warp][round * kThreads + threadIdx.x];
        if (HAS_RESIDUAL) total[0] = GATED ? total[0] * widen(output.residual) : total[0] + widen(output.residual);
        static_cast<Y*>(args.out.y)[output.offset] = activated(total, args.out).at[0];
      }
      if (next < args.tiles) output.locate(args, next, round);
    }
    if (next < args.tiles) __syncthreads();
  }
}

// Half a multiprocessor's registers, so that the next kernel finds room beside it.
extern "C" __global__ void __launch_bounds__(kThreads, 2) eight_rows(const __grid_constant__ FewRowsArgs args) {
  multiply<1>(args);
}
extern "C" __global__ void __launch_bounds__(kThreads, kThreads <= 384 && STEPS == 1 ? 2 : 1)
    sixteen_rows(const __grid_constant__ FewRowsArgs args) {
  multiply<2>(args);
}
