// A convolution of an image with at most four channels, in either layout. A block rounds its patch of the image into
// shared memory, two channels to a word, and the tensor cores read their windows straight from there.
// Defines: X, OPERAND, PLANAR, CHANNELS, COLUMNS, the window, TILE_ROWS and TILE_COLUMNS (128 pixels).
#include "cuda/conv/epilogue.cuh"
#include "cuda/device/mma.cuh"

constexpr int kThreads = 128, kStrips = 2, kUnits = COLUMNS / kUnitColumns;
constexpr int kPixelWords = (CHANNELS + 1) / 2;
// Four lanes read four words of a row of the window at a time.
constexpr int kRowQuads = divide_up(SIZE_COLUMNS * kPixelWords, 4), kSteps = divide_up(SIZE_ROWS * kRowQuads, 2);
constexpr int kPatchRows = (TILE_ROWS - 1) * STRIDE_ROWS + (SIZE_ROWS - 1) * DILATION_ROWS + 1;
constexpr int kPatchColumns = (TILE_COLUMNS - 1) * STRIDE_COLUMNS + (SIZE_COLUMNS - 1) * DILATION_COLUMNS + 1;
constexpr int kPooledRows = TILE_ROWS / POOL_ROWS, kPooledColumns = TILE_COLUMNS / POOL_COLUMNS;

__forceinline__ void load_patch(uint32_t* patch, const WindowArgs& args, int64_t image, int top, int left) {
  constexpr int kRounds = divide_up(kPatchRows * kPatchColumns, kThreads);
  const int64_t plane = int64_t{args.rows.input} * args.columns.input;
  const X* x = static_cast<const X*>(args.x) + image * plane * CHANNELS;
#pragma unroll 8
  for (int round = 0; round < kRounds; ++round) {
    const uint32_t index = round * kThreads + threadIdx.x;
    const uint32_t row = top + index / kPatchColumns, column = left + index % kPatchColumns;
    const int64_t pixel = int64_t{row} * args.columns.input + column;
    const bool valid = index < kPatchRows * kPatchColumns && row < args.rows.input && column < args.columns.input;
    float values[2 * kPixelWords] = {};
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) {
      if (valid) values[c] = widen(x[PLANAR ? c * plane + pixel : pixel * CHANNELS + c]);
    }
    store_pack<2 * kPixelWords>(reinterpret_cast<OPERAND*>(patch + index * kPixelWords), values);
  }
}

// Within a row of a window.
constexpr uint32_t word_offset(uint32_t word) {
  return word / kPixelWords * DILATION_COLUMNS * kPixelWords + word % kPixelWords;
}

// `window` points at this lane's word of the first quad. Words past the window are zero.
__forceinline__ uint32_t read_quad(const uint32_t* window, int quad) {
  const int row = quad / kRowQuads, first = quad % kRowQuads * 4;
  const bool valid = row < SIZE_ROWS && first + threadIdx.x % 4 < SIZE_COLUMNS * kPixelWords;
  return valid ? window[row * DILATION_ROWS * kPatchColumns * kPixelWords + word_offset(first)] : 0;
}

extern "C" __global__ void __launch_bounds__(kThreads, COLUMNS > 32 ? 4 : 6)
    first_layer(const __grid_constant__ WindowArgs args) {
  __shared__ alignas(8) uint32_t patch[round_up(kPatchRows * kPatchColumns, kThreads) * kPixelWords];
  uint32_t image = blockIdx.x;
  const int channel = args.packs.peel(image) * COLUMNS;
  const int left = args.tile_columns.peel(image) * kPooledColumns, top = args.tile_rows.peel(image) * kPooledRows;
  // Per step and 16 columns, four words for each lane.
  const uint4* weights = static_cast<const uint4*>(args.weights) + channel / 16 * kSteps * 32;
#pragma unroll 1
  for (int i = threadIdx.x * 8; i < kSteps * COLUMNS * 2; i += kThreads * 8) prefetch(weights + i);
  begin_kernel();
  load_patch(patch, args, image, top * POOL_ROWS * STRIDE_ROWS - args.rows.pad,
             left * POOL_COLUMNS * STRIDE_COLUMNS - args.columns.pad);

  const uint32_t lane = threadIdx.x % 32;
  const uint32_t* corners[kStrips][2];
  OutputRows rows[kStrips];
  float accumulators[kStrips][kUnits * kUnitAccumulators];
#pragma unroll
  for (int i = 0; i < 2 * kStrips; ++i) {
    const RowPlace place = place_of(threadIdx.x / 32 * 16 * kStrips + i * 8 + lane / 4);
    const uint32_t pixel = place.pixel, row = pixel / kPooledColumns, column = pixel % kPooledColumns;
    corners[i / 2][i % 2] = patch + word_offset(lane % 4) +
                            kPixelWords * ((row * POOL_ROWS + place.row) * STRIDE_ROWS * kPatchColumns +
                                           (column * POOL_COLUMNS + place.column) * STRIDE_COLUMNS);
    const int64_t height = args.rows.output.value, width = args.columns.output.value;
    const bool inside = top + row < height && left + column < width;
    rows[i / 2].at[i % 2] = OutputRow::at(((image * height + top + row) * width + left + column) * args.out.stride,
                                          inside, channel, args.out);
  }
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip)
    start_accumulators<kUnits>(accumulators[strip], args.out, args.out.bias, rows[strip], channel);
  __syncthreads();

#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    uint32_t x[kStrips][4];
#pragma unroll
    for (int i = 0; i < 4 * kStrips; ++i) x[i / 4][i % 4] = read_quad(corners[i / 4][i % 2], step * 2 + i % 4 / 2);
#pragma unroll
    for (int column = 0; column < COLUMNS; column += 16) {
      const uint4 w = __ldg(weights + (column / 16 * kSteps + step) * 32 + lane);
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        warp_mma(accumulators[strip] + column / 2, x[strip], w.x, w.y);
        warp_mma(accumulators[strip] + column / 2 + 4, x[strip], w.z, w.w);
      }
    }
  }
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) finish_accumulators<kUnits>(accumulators[strip], args.out, rows[strip]);
}
