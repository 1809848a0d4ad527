#pragma once

// The statistics of a GroupNorm over x [N, positions, C]. Defines: X, its type; WIDTH, the channels that a thread
// takes.
#include "cuda/device/types.cuh"

namespace treadle::core::cuda {

inline constexpr int kStatisticsWarps = 8;

struct GroupStatisticsArgs {
  const void* x;
  // [N, chunks, C, 2]: over a chunk of the positions, the sum and the sum of squares of x less its first position.
  float* partials;
  float *means, *factors;  // [N, C]
  int positions, channels, chunks, chunk_positions, group_channels;
  double epsilon;
};

#ifdef __CUDACC_RTC__

// The grid is (N, chunks, runs of 32 * WIDTH channels).
extern "C" __global__ void sum_channels(const __grid_constant__ GroupStatisticsArgs args) {
  __shared__ float by_warp[kStatisticsWarps][32 * WIDTH * 2];
  begin_kernel();
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, first_channel = blockIdx.z * 32 * WIDTH;
  const int channel = first_channel + lane * WIDTH, first = blockIdx.y * args.chunk_positions;
  float sums[WIDTH][2] = {};
  if (channel < args.channels) {
    const X* x = static_cast<const X*>(args.x) + int64_t{blockIdx.x} * args.positions * args.channels + channel;
    float shifts[WIDTH], values[WIDTH];
    load_pack<WIDTH>(x, shifts);
#pragma unroll 8
    for (int position = first + warp; position < min(first + args.chunk_positions, args.positions);
         position += kStatisticsWarps) {
      load_pack<WIDTH>(x + int64_t{position} * args.channels, values);
#pragma unroll
      for (int c = 0; c < WIDTH; ++c) {
        sums[c][0] += values[c] - shifts[c];
        sums[c][1] += (values[c] - shifts[c]) * (values[c] - shifts[c]);
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 2 * WIDTH; ++i) by_warp[warp][lane * WIDTH * 2 + i] = sums[i / 2][i % 2];
  __syncthreads();
  if (threadIdx.x >= 2 * min(32 * WIDTH, args.channels - first_channel)) return;
  float total = 0;
#pragma unroll
  for (int i = 0; i < kStatisticsWarps; ++i) total += by_warp[i][threadIdx.x];
  args.partials[((int64_t{blockIdx.x} * args.chunks + blockIdx.y) * args.channels + first_channel) * 2 + threadIdx.x] =
      total;
}

// A warp for each group of each row of the batch.
extern "C" __global__ void join_groups(const __grid_constant__ GroupStatisticsArgs args) {
  begin_kernel();
  const int groups = args.channels / args.group_channels, first = blockIdx.x % groups * args.group_channels;
  const int64_t row = blockIdx.x / groups;
  const X* x = static_cast<const X*>(args.x) + row * args.positions * args.channels + first;
  double sum = 0, squares = 0;
  for (int i = threadIdx.x; i < args.chunks * args.group_channels; i += 32) {
    const int channel = i % args.group_channels, chunk = i / args.group_channels;
    const float* partial = args.partials + ((row * args.chunks + chunk) * args.channels + first + channel) * 2;
    const double shift = double{widen(x[channel])} - widen(x[0]);
    const int count = min(args.chunk_positions, args.positions - chunk * args.chunk_positions);
    sum += partial[0] + shift * count;
    squares += partial[1] + shift * (2 * partial[0] + shift * count);
  }
  const double count = static_cast<double>(args.positions) * args.group_channels, mean = warp_sum(sum) / count;
  const double variance = math::Max(warp_sum(squares) / count - mean * mean, 0.0);
  for (int channel = threadIdx.x; channel < args.group_channels; channel += 32) {
    args.means[row * args.channels + first + channel] = static_cast<float>(mean + widen(x[0]));
    args.factors[row * args.channels + first + channel] = static_cast<float>(rsqrt(variance + args.epsilon));
  }
}

#endif

}  // namespace treadle::core::cuda
