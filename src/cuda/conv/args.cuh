#pragma once

#include "cuda/device/quantize.cuh"
#include "cuda/device/tma.cuh"

// What the host and the kernels of this folder share.
namespace treadle::core::cuda {

// A GEMM advances through its depth in steps of this many bytes per row, which move in 16-byte chunks.
inline constexpr int kStepBytes = 128;
// A warp finishes its accumulators in units of 16 rows and this many columns.
inline constexpr int kUnitColumns = 32;
inline constexpr int kUnitBytes = 16 * kUnitColumns * 4;
inline constexpr int kBarrierBytes = 256;  // two barriers for each stage, and one for a divided depth
inline constexpr int kProducerThreads = 128;

// Tensor cores leave a thread two neighbouring columns of every eight. The weights' columns are shuffled within each
// unit, so that a thread ends up with runs of `run` output channels, up to 16 bytes that it can store at once.
constexpr int channel_of_column(int column, int run) {
  const int value = column % kUnitColumns / 8 * 2 + column % 2, thread = column % 8 / 2;
  return column - column % kUnitColumns + value / run * 4 * run + thread * run + value % run;
}

// Where a chunk lies in a tile: the 128-byte swizzle that wgmma expects, and that spares ldmatrix bank conflicts.
constexpr int chunk_offset(int row, int chunk) { return row * kStepBytes + (chunk ^ (row & 7)) * 16; }

// y = pool(activation(accumulators + bias + residual)), with `stride` elements from one pixel to the next.
struct Epilogue {
  const float* bias = nullptr;
  const void* residual = nullptr;
  void* y = nullptr;
  int channels = 0, stride = 0;
  float low = 0, high = 0;  // the activation, if it is a clamp
  ByteScale levels;         // of an output of bytes
};

// What a GEMM of quantised operands adds to that. The vectors have an element per channel, as the bias has.
struct Scales {
  const float *scale = nullptr, *post_scale = nullptr, *post_bias = nullptr;
  float low = 0, high = 0;  // of the rounding between the two scales
  ByteScale residual;
};

// One axis of a sliding window, with its padding resolved.
struct Slide {
  int input = 1;  // size
  int stride = 1, dilation = 1, pad = 0, pad_end = 0;
  Divisor output;  // size, after any pooling
};

// For kernels that know their window when they are compiled, and divide the output into tiles.
struct WindowArgs {
  const void *x, *weights;
  Epilogue out;
  Slide rows, columns;
  Divisor packs, tile_columns, tile_rows;  // of one pixel, one row and one image
  uint32_t count;                          // of all packs of all tiles
  bool backwards;
};

struct BatchAxis {
  Divisor size;
  int64_t x_stride = 0, weights_stride = 0;  // in elements
};

// Some of the channels of a joined image: channel c of pixel p is at data + p * pixel_bytes + c * sizeof(X).
struct ImagePart {
  const char* data;
  int first_channel;
  uint32_t pixel_bytes;
};

// A batch of GEMMs [pixels, depth] x [depth, channels]. A row of the first is a window of an image; a plain matrix
// is an image of one column. The batch is a convolution's groups or a MatMul's leading axes.
struct GemmArgs {
  static constexpr int kMaxBatchAxes = 10, kMaxParts = 8;

  TensorMap x_map = {};  // set for a tiling that loads by TMA
  const void *x = nullptr, *weights = nullptr;
  Epilogue out;
  Scales scales;
  Slide rows, columns;
  int pixels = 0, depth = 0;
  Divisor window_columns, x_channels;
  bool is_matrix = false;  // row i is pixel i
  // Pixel image * image_stride + row * columns.input + column of x has its channels this many elements apart.
  int image_stride = 0, channel_stride = 1;
  uint32_t pixel_bytes = 0;
  ImagePart parts[kMaxParts] = {};  // in place of x, if it is joined

  // Set for the tiling.
  Divisor column_tiles, row_tiles, splits;
  int tiles = 0, steps = 0;
  bool backwards = false;      // through the tiles
  bool releases_late = false;  // the next kernel may start only when this one has nothing left to load
  bool weights_stay = false;   // a block meets the same weights whenever it comes back to a stage

  int batches = 1, batch_axes = 1;
  int64_t y_batch_stride = 0;
  BatchAxis batch[kMaxBatchAxes];  // the last axis first
};

inline constexpr int kFewRows = 16;

struct FewRowsArgs {
  const void *x, *weights;
  Epilogue out;
  int rows, tiles;
  float epsilon;
};

// For the plain kernels, on channels-first tensors.
struct PlainAxis {
  int64_t input, output, size, stride, dilation, pad_begin, pad_end;
};

struct PlainArgs {
  static constexpr int kMaxAxes = 10;

  const void *x, *weights, *bias;
  void* y;
  int64_t count, x_channels, y_channels, groups;
  bool count_pads;
  PlainAxis axis[kMaxAxes];
};

}  // namespace treadle::core::cuda
