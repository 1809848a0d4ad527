#pragma once

#include <algorithm>
#include <string_view>

#include "treadle/vision.h"

namespace treadle {

// As read_picture, from the bytes of a file.
Tensor decode_image(std::string_view bytes);

// Throws unless a Pipeline would take it.
void check_image(const Tensor& image);

inline Corners corners_of(float left, float top, float right, float bottom) {
  return {{{left, top}, {right, top}, {right, bottom}, {left, bottom}}};
}

// Left, top, right and bottom.
inline std::array<float, 4> bounds_of(const Corners& box) {
  const auto [left, right] = std::minmax({box[0].x, box[1].x, box[2].x, box[3].x});
  const auto [top, bottom] = std::minmax({box[0].y, box[1].y, box[2].y, box[3].y});
  return {left, top, right, bottom};
}

}  // namespace treadle
