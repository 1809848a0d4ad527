#pragma once

// Fills the stages from the windows of an image, with ordinary copies. Defines: X, the type of x; GATHER, whether a
// chunk's elements may lie apart in x; PACKED, whether the weights are laid out as stages hold them (otherwise they are
// a row-major matrix of X); PARTS, how many x is joined from, or 0.
#include "cuda/conv/stages.cuh"

__forceinline__ void store_chunk(int offset, const X* values) {
  store_pack<kChunk>(reinterpret_cast<OPERAND*>(shared_memory + offset), values);
}

// Walks the steps [first, last) of each of the block's tiles, ahead of the GEMMs and on into the next tile.
class Loader {
 public:
  __forceinline__ Loader(const GemmArgs& args, int first, int last)
      : args_(args), first_(first), last_(last), tile_(blockIdx.x), step_(first) {
    enter_tile();
  }

  // Weights are constants, so they need not wait for the kernel before this one.
  __forceinline__ void preload_weights(int steps) {
    if constexpr (PACKED) {
      preloaded_ = min(steps, last_ - first_);
#pragma unroll 1
      for (int i = 0; i < preloaded_; ++i) load_weights(i, first_ + i);
      if (tile_ >= args_.column_tiles.value) return;  // other blocks have the same weights
#pragma unroll 1
      for (int i = preloaded_ * COLUMNS + thread(); i < (last_ - first_) * COLUMNS; i += kLoaders) {
        prefetch(packed_step(first_ + i / COLUMNS) + i % COLUMNS * kStepBytes);
      }
    }
  }

  __forceinline__ bool is_done() const { return tile_ >= args_.tiles; }
  __forceinline__ const RingStage& stage() const { return stage_; }

  // Once it is done, this still marks a stage, which keeps the count of groups of copies in step.
  __forceinline__ void load_next() {
    if (is_done()) return mark_full(stage_);
    if (stage_.lap == 0 ? stage_.index >= preloaded_ : !args_.weights_stay) load_weights(stage_.index, step_);
    load_x();
    mark_full(stage_);
    stage_.advance();
    if (++step_ < last_) return;
    step_ = first_;
    tile_ += gridDim.x;
    if (is_done()) return release_next();
    enter_tile();
  }

 private:
  // A thread loads the same chunk of several rows.
  static constexpr int kRowsApart = kLoaders / 8, kRows = ROWS / kRowsApart;

  // A window's corner, or a place within a window.
  struct Position {
    int row, column, pixel;
  };

  static __forceinline__ uint32_t thread() { return threadIdx.x % kLoaders; }

  __forceinline__ void enter_tile() {
    Tile tile = tile_at(args_, tile_);
    int64_t x_offset = 0, weights_offset = 0;
#pragma unroll 1
    for (int axis = 0; axis < (PACKED ? 1 : args_.batch_axes); ++axis) {
      const int64_t index = PACKED ? tile.batch : args_.batch[axis].size.peel(tile.batch);
      x_offset += index * args_.batch[axis].x_stride;
      weights_offset += index * args_.batch[axis].weights_stride;
    }
    x_ = static_cast<const X*>(args_.x) + x_offset;
    weights_ =
        static_cast<const char*>(args_.weights) +
        (PACKED ? weights_offset * sizeof(OPERAND) + int64_t{tile.column} * kStepBytes : weights_offset * sizeof(X));
    column_ = tile.column;
    const int first_row = tile.row + thread() / 8;
    if (args_.is_matrix) {
#pragma unroll
      for (int i = 0, row = first_row; i < kRows; ++i, row += kRowsApart)
        corners_[i] = {row < args_.pixels ? 0 : -1, 0, row};
    } else {
#pragma unroll
      for (int i = 0; i < kRows; ++i) corners_[i] = corner_of(first_row + i * kRowsApart);
    }
  }

  __forceinline__ Position corner_of(int gemm_row) const {
    const Slide &rows = args_.rows, &columns = args_.columns;
    const RowPlace place = place_of(gemm_row);
    uint32_t image = place.pixel;
    const int column = (columns.output.peel(image) * POOL_COLUMNS + place.column) * columns.stride - columns.pad;
    const int row = (rows.output.peel(image) * POOL_ROWS + place.row) * rows.stride - rows.pad;
    const int pixel = image * args_.image_stride + row * static_cast<uint32_t>(columns.input) + column;
    return {place.pixel < args_.pixels ? row : rows.input, column, pixel};
  }

  // Calls read(row, address, valid) for this element of the depth in each of the thread's rows.
  template <class Read>
  __forceinline__ void visit_rows(uint32_t k, Read read) const {
    const bool in_depth = k < args_.depth;
    const int channel = args_.x_channels.peel(k);
    ImagePart part = PARTS > 0 ? args_.parts[0] : ImagePart{reinterpret_cast<const char*>(x_), 0, args_.pixel_bytes};
#pragma unroll
    for (int i = 1; i < PARTS; ++i) {
      if (channel >= args_.parts[i].first_channel) part = args_.parts[i];
    }
    const char* x = part.data + int64_t{channel} * (GATHER ? args_.channel_stride : 1) * sizeof(X);
    const int column = args_.window_columns.peel(k) * args_.columns.dilation, row = k * args_.rows.dilation;
    const uint32_t pixel = row * static_cast<uint32_t>(args_.columns.input) + column;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const bool valid = in_depth && static_cast<uint32_t>(corners_[i].row + row) < args_.rows.input &&
                         static_cast<uint32_t>(corners_[i].column + column) < args_.columns.input;
      read(i, reinterpret_cast<const X*>(x + uint64_t{corners_[i].pixel + pixel} * part.pixel_bytes), valid);
    }
  }

  __forceinline__ void load_x() const {
    const int k = step_ * kStepDepth + thread() % 8 * kChunk;
    const int offset = stage_.offset() + chunk_offset(thread() / 8, thread() % 8);
    if constexpr (!GATHER && kSame<X, OPERAND>) {
      visit_rows(
          k, [&](int i, const X* from, bool valid) { copy_chunk(offset + i * kRowsApart * kStepBytes, from, valid); });
    } else {
      constexpr int kWidth = GATHER ? 1 : kChunk;
      X values[kRows][kChunk] = {};
#pragma unroll
      for (int e = 0; e < kChunk; e += kWidth) {
        visit_rows(k + e, [&](int i, const X* from, bool valid) {
          if (valid) load_pack<kWidth>(from, values[i] + e);
        });
      }
#pragma unroll
      for (int i = 0; i < kRows; ++i) store_chunk(offset + i * kRowsApart * kStepBytes, values[i]);
    }
  }

  __forceinline__ const char* packed_step(int step) const {
    return weights_ + int64_t{step} * round_up(args_.out.channels, kUnitColumns) * kStepBytes;
  }

  __forceinline__ void load_weights(int stage, int step) const {
    constexpr int kChunks = COLUMNS * 8 / kLoaders;
    if constexpr (PACKED) {
      copy_weights(stage, packed_step(step));
    } else {
      X values[kChunks][kChunk] = {};
#pragma unroll
      for (int i = 0; i < kChunks * kChunk; ++i) {
        const int index = i / kChunk * kLoaders + thread();
        const int channel = column_ + channel_of_column(index % COLUMNS, kRun);
        const int k = step * kStepDepth + index / COLUMNS * kChunk + i % kChunk;
        if (channel >= args_.out.channels || k >= args_.depth) continue;
        values[i / kChunk][i % kChunk] =
            reinterpret_cast<const X*>(weights_)[int64_t{k} * args_.out.channels + channel];
      }
#pragma unroll
      for (int i = 0; i < kChunks; ++i) {
        const int index = i * kLoaders + thread();
        store_chunk(stage * kStageBytes + kWeightsOffset + chunk_offset(index % COLUMNS, index / COLUMNS), values[i]);
      }
    }
  }

  const GemmArgs& args_;
  const int first_, last_;
  int tile_, step_, column_;
  int preloaded_ = 0;
  RingStage stage_;
  const X* x_;
  const char* weights_;
  Position corners_[kRows];
};
