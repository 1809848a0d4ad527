#pragma once

#include "cpu/conv/layer.h"

// Where the tiles of Winograd's algorithm lie, for floats and for bytes.
namespace treadle::core::cpu {

inline bool suits_winograd(const std::array<WindowAxis, 2>& window) {
  return std::ranges::all_of(
      window, [](const WindowAxis& axis) { return axis.size == 3 && axis.stride == 1 && axis.dilation == 1; });
}

// The length of the output, before any pool, that an algorithm is chosen for. The weights are transformed once, so a
// dynamic dimension counts as large.
inline int64_t planned_length(const Dim& size, int64_t pool = 1) {
  return size.is_constant() ? std::min<int64_t>(size.value() * pool, 1024) : 64;
}

// Tiles of `size` by `size` outputs, counted along each line and through all the images.
struct TileGrid {
  // The image and the first output pixel of a tile.
  struct Corner {
    int64_t image, y, x;
  };

  Corner corner_of(int64_t tile) const {
    const int64_t line = tile / across;
    return {line / down, line % down * size, tile % across * size};
  }

  // Lists the size + 2 lines of as many input pixels that a tile reads.
  template <class T>
  void list_pixels(const Geometry& g, Corner corner, const T* x, const T* padding, const T** pixels) const {
    const int64_t top = corner.y - g.y.window.pad_begin, left = corner.x - g.x.window.pad_begin;
    for (int64_t row = top; row < top + size + 2; ++row) {
      const int64_t width = row >= 0 && row < g.y.in ? g.x.in : 0, line = (corner.image * g.y.in + row) * g.x.in;
      for (int64_t column = left; column < left + size + 2; ++column)
        *pixels++ = column >= 0 && column < width ? x + (line + column) * g.in_channels : padding;
    }
  }

  int64_t size, down, across;
};

}  // namespace treadle::core::cpu
