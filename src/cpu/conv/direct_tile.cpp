#include "cpu/conv/direct_tile.h"

#include <algorithm>
#include <array>

namespace treadle::core::cpu {
namespace {

constexpr int kTaps = 9;
constexpr int kMaxPixels = 16;

}  // namespace

DirectTile::DirectTile(const Routines& routines, int size, int64_t channels, int64_t filters, const float* transformed)
    : routines_(routines),
      size_(size),
      channels_(channels),
      filters_(filters),
      transformed_(transformed),
      taps_(std::make_unique_for_overwrite<float[]>(kTaps * channels * round_up(filters, routines.lanes))) {}

void DirectTile::gather(const WinogradPatch& patch, float* pixels) const {
  for (int i = 0; i < (size_ + 2) * (size_ + 2); ++i) pixels = std::copy_n(patch.pixels[i], channels_, pixels);
}

void DirectTile::recover_taps() const {
  const int positions = (size_ + 2) * (size_ + 2);
  for (int64_t column = 0; column < filters_; column += routines_.panel) {
    const int64_t count = channels_ * std::min<int64_t>(routines_.panel, round_up(filters_ - column, routines_.lanes));
    routines_.winograd_taps(size_, {transformed_ + column * positions * channels_, count}, count,
                            {taps_.get() + column * kTaps * channels_, count});
  }
}

void DirectTile::convolve(const float* pixels, int64_t column, const WinogradTile& tile, float* scratch) const {
  std::call_once(has_taps_, [this] { recover_taps(); });
  const int count = size_ * size_;
  const int64_t line = (size_ + 2) * channels_;
  const int64_t width = round_up(tile.channels, routines_.lanes);
  const std::array<int64_t, 3> runs{0, line, 2 * line};
  std::array<int64_t, kMaxPixels> corners;
  for (int i = 0; i < count; ++i) corners[i] = i / size_ * line + i % size_ * channels_;
  const Out accumulators{scratch, width};
  routines_.multiply({.a = {pixels, channels_},
                      .rows = count,
                      .b = {taps_.get() + column * kTaps * channels_, kTaps * channels_, width},
                      .columns = {0, width},
                      .c = accumulators,
                      .bias = tile.bias,
                      .row_offsets = corners.data(),
                      .run_offsets = runs.data(),
                      .runs = std::ssize(runs)});
  write(accumulators, tile);
}

void DirectTile::write(Out accumulators, const WinogradTile& tile) const {
  const Epilogue& epilogue = *tile.epilogue;
  const Activation last = epilogue.follows ? epilogue.rest : Activation{};
  for (int row = 0; row < tile.rows; ++row) {
    for (int column = 0; column < tile.columns; ++column) {
      const Out block = accumulators.from(row * tile.pool_rows * size_ + column * tile.pool_columns);
      const int64_t at = column * tile.pixel_stride;
      float* pixel = block.data;
      for (int k = 1; k < tile.pool_rows * tile.pool_columns; ++k) {
        const float* other = block[k / tile.pool_columns * size_ + k % tile.pool_columns];
        routines_.binary(Binary::Max, pixel, other, pixel, tile.channels);
      }
      if (tile.residual.data) routines_.binary(Binary::Add, pixel, tile.residual[row] + at, pixel, tile.channels);
      routines_.unary({Unary::Clip, epilogue.low, epilogue.high}, block, block, 1, tile.channels);
      routines_.unary(last, block, tile.y.from(row, at), 1, tile.channels);
    }
  }
}

}  // namespace treadle::core::cpu
