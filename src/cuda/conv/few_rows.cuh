// A GEMM of up to 16 rows, whose time is that of streaming its weights. A block takes GROUPS groups of 8 columns, and
// its WARPS warps divide the depth, STEPS steps each at a time. The weights go from their packed form straight to
// registers, while the kernels before this one still run. Defines: those; DEPTH; X and OPERAND; NORM, which is 0, or 1
// to apply a LayerNorm to x first, or 2 for an RMS norm.
#include "cuda/conv/packs.cuh"
#include "cuda/device/mma.cuh"

constexpr int kChunk = 8, kStepDepth = kStepBytes / sizeof(OPERAND), kSteps = divide_up(DEPTH, kStepDepth);
constexpr int kThreads = WARPS * 32, kColumns = GROUPS * 8;
// Of each step, a thread has two chunks of one column and of two rows. An MMA's order of the depth is free if both its
// operands follow it, so each chunk simply makes two MMAs.
constexpr int kChunks = 2 * STEPS;

__forceinline__ int own_row(int lower) { return threadIdx.x % 32 / 4 + lower * 8; }
__forceinline__ int own_step(int first, int chunk) { return first + threadIdx.x / 32 * STEPS + chunk / 2; }
__forceinline__ int chunk_in_step(int chunk) { return chunk % 2 * 4 + threadIdx.x % 4; }
__forceinline__ int own_depth(int first, int chunk) {
  return own_step(first, chunk) * kStepDepth + chunk_in_step(chunk) * kChunk;
}

using Weights = uint4[kChunks][GROUPS];
using Rows = Pack<X, kChunk>[kChunks][2];

__forceinline__ void load_weights(Weights& weights, const FewRowsArgs& args, int first) {
#pragma unroll
  for (int i = 0; i < kChunks * GROUPS; ++i) {
    const int chunk = i / GROUPS, step = own_step(first, chunk);
    const char* from =
        static_cast<const char*>(args.weights) +
        (int64_t{step} * round_up(args.out.channels, kUnitColumns) + blockIdx.x * kColumns) * kStepBytes +
        chunk_offset(i % GROUPS * 8 + own_row(0), chunk_in_step(chunk));
    uint4& to = weights[chunk][i % GROUPS] = {};
    if (step < kSteps) {
      asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to.x), "=r"(to.y), "=r"(to.z), "=r"(to.w)
                   : "l"(from));
    }
  }
}

__forceinline__ void load_rows(Rows& rows, const FewRowsArgs& args, int first) {
#pragma unroll
  for (int i = 0; i < 2 * kChunks; ++i) {
    const int row = own_row(i % 2), depth = own_depth(first, i / 2);
    const auto* from = reinterpret_cast<const Pack<X, kChunk>*>(static_cast<const X*>(args.x) + row * DEPTH + depth);
    rows[i / 2][i % 2] = load_if(row < args.rows && depth < DEPTH, from);
  }
}

// A row is (x - mean) * factor * scale + shift.
struct Norm {
  float mean[2] = {}, factor[2];
  Pack<float, kChunk> scales[kChunks], shifts[kChunks];

  __forceinline__ void load_constants(const FewRowsArgs& args) {
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const int depth = own_depth(0, chunk);
      scales[chunk] = load_if(depth < DEPTH, reinterpret_cast<const Pack<float, kChunk>*>(args.norm_scale + depth));
      shifts[chunk] = load_if(depth < DEPTH, reinterpret_cast<const Pack<float, kChunk>*>(args.norm_shift + depth));
    }
  }

  // The means of x less `mean`, or of its squares, over both rows.
  template <bool kSquares>
  __forceinline__ float2 average(const Rows& rows) const {
    __shared__ float2 by_warp[WARPS][8];
    float sums[2] = {};
#pragma unroll
    for (int i = 0; i < 2 * kChunks * kChunk; ++i) {
      const int lower = i % 2, chunk = i / 2 / kChunk;
      const float x = widen(rows[chunk][lower].at[i / 2 % kChunk]) - mean[lower];
      if (own_depth(0, chunk) < DEPTH) sums[lower] += kSquares ? x * x : x;
    }
    by_warp[threadIdx.x / 32][own_row(0)] = {warp_sum<4>(sums[0]), warp_sum<4>(sums[1])};
    __syncthreads();
    float2 total{};
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) {
      total.x += by_warp[warp][own_row(0)].x;
      total.y += by_warp[warp][own_row(0)].y;
    }
    return {total.x / DEPTH, total.y / DEPTH};
  }

  __forceinline__ void measure(const Rows& rows, float epsilon) {
    if (NORM == 1) {
      const float2 means = average<false>(rows);
      mean[0] = means.x;
      mean[1] = means.y;
    }
    const float2 variances = average<true>(rows);
    factor[0] = rsqrtf(variances.x + epsilon);
    factor[1] = rsqrtf(variances.y + epsilon);
  }
};

__forceinline__ Bits<16> operand_of(const Rows& rows, const Norm& norm, int chunk, int lower) {
  if constexpr (NORM == 0 && kSame<X, OPERAND>) {
    Bits<16> words;
    memcpy(&words, &rows[chunk][lower], sizeof words);
    return words;
  }
  float values[kChunk];
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    values[i] = widen(rows[chunk][lower].at[i]);
    if (NORM != 0)
      values[i] =
          (values[i] - norm.mean[lower]) * norm.factor[lower] * norm.scales[chunk].at[i] + norm.shifts[chunk].at[i];
  }
  Bits<16> words;
  store_pack<kChunk>(reinterpret_cast<OPERAND*>(&words), values);
  return words;
}

// One of the block's results. Threads take them in turn.
struct Output {
  __forceinline__ Output(const FewRowsArgs& args, int round)
      : index(round * kThreads + threadIdx.x),
        row(index / kColumns),
        channel(channel_of_column(blockIdx.x * kColumns + index % kColumns, RUN)),
        exists(row < args.rows && channel < args.out.channels),
        offset(int64_t{row} * args.out.stride + channel) {}

  int index, row, channel;
  bool exists;
  int64_t offset;
};

extern "C" __global__ void __launch_bounds__(kThreads) few_rows(const __grid_constant__ FewRowsArgs args) {
  constexpr int kRounds = divide_up(kFewRows * kColumns, kThreads);
  // The kernels after this one may fetch their weights too.
  release_next();
  Weights weights;
  load_weights(weights, args, 0);
  Norm norm;
  if (NORM != 0) norm.load_constants(args);
  float addends[kRounds];
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    const Output output(args, round);
    addends[round] = output.exists ? args.out.bias[output.channel] : 0;
  }
  await_inputs();

  Rows rows;
  load_rows(rows, args, 0);
  RESIDUAL residuals[kRounds] = {};
#pragma unroll
  for (int round = 0; HAS_RESIDUAL && round < kRounds; ++round) {
    const Output output(args, round);
    if (output.exists) residuals[round] = static_cast<const RESIDUAL*>(args.out.residual)[output.offset];
  }
  if (NORM != 0) norm.measure(rows, args.epsilon);
  float accumulators[GROUPS][4] = {};
#pragma unroll 1
  for (int first = 0; first < kSteps; first += WARPS * STEPS) {
    if (first > 0) {
      load_weights(weights, args, first);
      load_rows(rows, args, first);
    }
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const Bits<16> upper = operand_of(rows, norm, chunk, 0), lower = operand_of(rows, norm, chunk, 1);
#pragma unroll
      for (int group = 0; group < GROUPS; ++group) {
        const uint4& w = weights[chunk][group];
        warp_mma(accumulators[group], {upper.at[0], lower.at[0], upper.at[1], lower.at[1]}, w.x, w.y);
        warp_mma(accumulators[group], {upper.at[2], lower.at[2], upper.at[3], lower.at[3]}, w.z, w.w);
      }
    }
  }

  __shared__ float partials[WARPS][kFewRows * kColumns];
#pragma unroll
  for (int i = 0; i < 4 * GROUPS; ++i) {
    const int row = own_row(i % 4 / 2), column = i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2;
    if (row < args.rows) partials[threadIdx.x / 32][row * kColumns + column] = accumulators[i / 4][i % 4];
  }
  __syncthreads();
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    const Output output(args, round);
    if (!output.exists) continue;
    float total[1] = {addends[round]};
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) total[0] += partials[warp][output.index];
    total[0] = GATED ? total[0] * widen(residuals[round]) : total[0] + widen(residuals[round]);
    static_cast<Y*>(args.out.y)[output.offset] = activated(total, args.out).at[0];
  }
}
