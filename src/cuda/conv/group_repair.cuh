#pragma once

// Small groups of a convolution run as one, with zeros between their weights, and zero times an infinity or a NaN of
// another group is NaN. This computes every NaN of the output again, from its own group alone. Defines: X.
#include "cuda/conv/args.cuh"

namespace treadle::core::cuda {

struct GroupRepairArgs {
  const void* x;
  const float *weights, *bias;  // as FusedConv has them
  Epilogue out;
  Slide rows, columns;
  int64_t packs;  // of RUN channels, in the output
  int window_rows, window_columns, group_channels, group_filters, x_channels;
};

}  // namespace treadle::core::cuda

#ifdef __CUDACC_RTC__
#include "cuda/conv/packs.cuh"

__forceinline__ float convolve(const GroupRepairArgs& args, int64_t offset) {
  const int filter = offset % args.out.stride;
  uint32_t image = offset / args.out.stride;
  const int left = args.columns.output.peel(image) * args.columns.stride - args.columns.pad;
  const int top = args.rows.output.peel(image) * args.rows.stride - args.rows.pad;
  const int taps = args.window_rows * args.window_columns;
  float sum = args.bias[filter] + (HAS_RESIDUAL ? widen(static_cast<const RESIDUAL*>(args.out.residual)[offset]) : 0);
  for (int tap = 0; tap < taps; ++tap) {
    const int row = top + tap / args.window_columns * args.rows.dilation;
    const int column = left + tap % args.window_columns * args.columns.dilation;
    if (row < 0 || row >= args.rows.input || column < 0 || column >= args.columns.input) continue;
    const X* x = static_cast<const X*>(args.x) + filter / args.group_filters * args.group_channels +
                 ((int64_t{image} * args.rows.input + row) * args.columns.input + column) * args.x_channels;
    const float* weights = args.weights + (int64_t{filter} * taps + tap) * args.group_channels;
    for (int c = 0; c < args.group_channels; ++c) sum += widen(x[c]) * weights[c];
  }
  return sum;
}

extern "C" __global__ void repair_groups(const __grid_constant__ GroupRepairArgs args) {
  begin_kernel();
  const int64_t pack = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (pack >= args.packs) return;
  Y* y = static_cast<Y*>(args.out.y);
  float values[RUN];
  load_pack<RUN>(y + pack * RUN, values);
  bool is_suspect = false;
#pragma unroll
  for (const float value : values) is_suspect |= value != value;
#pragma unroll 1
  for (int64_t offset = pack * RUN; is_suspect && offset < (pack + 1) * RUN; ++offset) {
    float sum[1] = {convolve(args, offset)};
    if (widen(y[offset]) != widen(y[offset])) y[offset] = activated(sum, args.out).at[0];
  }
}
#endif
