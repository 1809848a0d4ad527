#pragma once

#include <memory>
#include <mutex>

#include "cpu/routines.h"

namespace treadle::core::cpu {

// Computes a tile of a Winograd convolution window by window, where the transform would spread a NaN, a no-data value
// or rounding noise from one window to the others.
class DirectTile {
 public:
  // `transformed` lies by panel, then position, then channel. Few inputs ever need the plain taps, so they are
  // recovered from it on first use, and their pages are untouched until then.
  DirectTile(const Routines& routines, int size, int64_t channels, int64_t filters, const float* transformed);

  // Copies the patch's pixels side by side.
  void gather(const WinogradPatch& patch, float* pixels) const;
  // For the panel at `column`. `scratch` holds a panel for each pixel of the tile.
  void convolve(const float* pixels, int64_t column, const WinogradTile& tile, float* scratch) const;

 private:
  void recover_taps() const;
  void write(Out accumulators, const WinogradTile& tile) const;

  const Routines& routines_;
  int size_;
  int64_t channels_, filters_;
  const float* transformed_;
  std::unique_ptr<float[]> taps_;
  mutable std::once_flag has_taps_;
};

}  // namespace treadle::core::cpu
