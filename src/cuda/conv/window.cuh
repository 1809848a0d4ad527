#pragma once

// For kernels in which a thread computes WIDTH channels of a tile of TILE_ROWS by TILE_COLUMNS pixels. Defines: those,
// X, the window, and CHANNELS, which is 0 if they vary.
#include "cuda/conv/packs.cuh"

using XPack = Pack<X, WIDTH>;

class WindowThread {
 public:
  __forceinline__ explicit WindowThread(const WindowArgs& args) : args_(args) {
    image_ = blockIdx.x * blockDim.x + threadIdx.x;
    has_work = image_ < args.count;
    if (args.backwards && has_work) image_ = args.count - 1 - image_;
    channel = args.packs.peel(image_) * WIDTH;
    column_ = args.tile_columns.peel(image_) * TILE_COLUMNS;
    row_ = args.tile_rows.peel(image_) * TILE_ROWS;
    top = row_ * STRIDE_ROWS - args.rows.pad;
    left = column_ * STRIDE_COLUMNS - args.columns.pad;
    x_ = static_cast<const X*>(args.x) +
         ((int64_t{image_} * args.rows.input + top) * args.columns.input + left) * channels() + channel;
  }

  __forceinline__ int channels() const { return CHANNELS > 0 ? CHANNELS : args_.out.stride; }

  // These two count from the corner of the tile's first window.
  __forceinline__ bool in_input(int row, int column) const {
    return static_cast<uint32_t>(top + row) < args_.rows.input &&
           static_cast<uint32_t>(left + column) < args_.columns.input;
  }
  __forceinline__ const XPack* input(int row, int column) const {
    return reinterpret_cast<const XPack*>(x_ + row * (int64_t{args_.columns.input} * channels()) +
                                          int64_t{column} * channels());
  }

  __forceinline__ bool in_output(int row, int column) const {
    return row_ + row < args_.rows.output.value && column_ + column < args_.columns.output.value;
  }
  __forceinline__ int64_t output_offset(int row, int column) const {
    return ((int64_t{image_} * args_.rows.output.value + row_ + row) * args_.columns.output.value + column_) *
               channels() +
           channel + column * channels();
  }

  bool has_work;
  int channel, top, left;

 private:
  const WindowArgs& args_;
  uint32_t image_;
  int row_, column_;
  const X* x_;
};
