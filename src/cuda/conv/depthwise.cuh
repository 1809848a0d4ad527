// A convolution with one filter per channel. A thread loads each input of its tile once. The weights are
// float32 [rows, columns, channels]. Defines: IN_REGISTERS, whether all weights and a tile's inputs fit there.
#include "cuda/conv/window.cuh"

constexpr int kPatchRows = (TILE_ROWS - 1) * STRIDE_ROWS + (SIZE_ROWS - 1) * DILATION_ROWS + 1;
constexpr int kPatchColumns = (TILE_COLUMNS - 1) * STRIDE_COLUMNS + (SIZE_COLUMNS - 1) * DILATION_COLUMNS + 1;
constexpr int kTaps = SIZE_ROWS * SIZE_COLUMNS, kOutputs = TILE_ROWS * TILE_COLUMNS;

using Floats = Pack<float, WIDTH>;

__forceinline__ Floats load_constant(const void* from, int index) {
  return *reinterpret_cast<const Floats*>(static_cast<const float*>(from) + index);
}

__forceinline__ void accumulate(Floats& accumulators, const XPack& x, const Floats& weights) {
#pragma unroll
  for (int c = 0; c < WIDTH; ++c) accumulators.at[c] += widen(x.at[c]) * weights.at[c];
}

#if IN_REGISTERS

constexpr bool is_tap(int distance, int dilation, int size) {
  return distance >= 0 && distance % dilation == 0 && distance / dilation < size;
}

// Fetches the weights ahead, and the whole patch before it uses any of it.
__forceinline__ void convolve(Floats* accumulators, const WindowArgs& args, const WindowThread& thread) {
  Floats weights[kTaps];
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap) weights[tap] = load_constant(args.weights, tap * CHANNELS + thread.channel);
  begin_kernel();
  XPack patch[kPatchRows][kPatchColumns];
#pragma unroll
  for (int i = 0; i < kPatchRows * kPatchColumns; ++i) {
    const int row = i / kPatchColumns, column = i % kPatchColumns;
    patch[row][column] = load_if(thread.has_work && thread.in_input(row, column), thread.input(row, column));
  }
#pragma unroll
  for (int i = 0; i < kPatchRows * kPatchColumns; ++i) {
    // In the patch's order, so that an input is widened once and then done with.
    const int row = i / kPatchColumns, column = i % kPatchColumns;
#pragma unroll
    for (int output = 0; output < kOutputs; ++output) {
      const int down = row - output / TILE_COLUMNS * STRIDE_ROWS,
                across = column - output % TILE_COLUMNS * STRIDE_COLUMNS;
      if (!is_tap(down, DILATION_ROWS, SIZE_ROWS) || !is_tap(across, DILATION_COLUMNS, SIZE_COLUMNS)) continue;
      accumulate(accumulators[output], patch[row][column],
                 weights[down / DILATION_ROWS * SIZE_COLUMNS + across / DILATION_COLUMNS]);
    }
  }
}

#else

// A row of the window at a time, for a tile of one row.
__forceinline__ void convolve(Floats* accumulators, const WindowArgs& args, const WindowThread& thread) {
  constexpr int kUnrolledRows = kTaps <= 25 ? SIZE_ROWS : 1, kUnrolledColumns = SIZE_COLUMNS <= 16 ? SIZE_COLUMNS : 8;
  begin_kernel();
#pragma unroll kUnrolledRows
  for (int row = 0; row < SIZE_ROWS; ++row) {
#pragma unroll kUnrolledColumns
    for (int column = 0; column < SIZE_COLUMNS; ++column) {
      const Floats weights = load_constant(args.weights, (row * SIZE_COLUMNS + column) * CHANNELS + thread.channel);
#pragma unroll
      for (int output = 0; output < TILE_COLUMNS; ++output) {
        const int y = row * DILATION_ROWS, x = output * STRIDE_COLUMNS + column * DILATION_COLUMNS;
        accumulate(accumulators[output], load_if(thread.has_work && thread.in_input(y, x), thread.input(y, x)),
                   weights);
      }
    }
  }
}

#endif

extern "C" __global__ void __launch_bounds__(128) depthwise(const __grid_constant__ WindowArgs args) {
  const WindowThread thread(args);
  Floats accumulators[kOutputs];
#pragma unroll
  for (Floats& sum : accumulators) sum = load_constant(args.out.bias, thread.channel);
  convolve(accumulators, args, thread);
#pragma unroll
  for (int output = 0; output < kOutputs; ++output) {
    const int row = output / TILE_COLUMNS, column = output % TILE_COLUMNS;
    if (!thread.has_work || !thread.in_output(row, column)) continue;
    const int64_t offset = thread.output_offset(row, column);
    float values[WIDTH];
    if (HAS_RESIDUAL) load_pack<WIDTH>(static_cast<const RESIDUAL*>(args.out.residual) + offset, values);
#pragma unroll
    for (int c = 0; c < WIDTH; ++c)
      values[c] = HAS_RESIDUAL ? accumulators[output].at[c] + values[c] : accumulators[output].at[c];
    *reinterpret_cast<Pack<Y, WIDTH>*>(static_cast<Y*>(args.out.y) + offset) = activated(values, args.out);
  }
}
