#pragma once

#include "vision/parser.h"

namespace treadle::core::vision {

// Values on a grid, row by row.
struct Plane {
  const float* values;
  int64_t height, width;
};

// Whole pixels of the model's input; the right and the bottom are past the end.
struct PixelRange {
  int64_t left, top, right, bottom;

  // Those inside the box and the input.
  static PixelRange of(const Corners& box, const ParserInput& input);
  int64_t width() const { return right - left; }
  int64_t height() const { return bottom - top; }
};

// A plane that is stretched over the whole input, interpolated at these pixels.
std::vector<float> sample(const Plane& plane, const PixelRange& pixels, const ParserInput& input);
// 1 where a value is above the level.
treadle::Tensor mask_of(const Plane& plane, float level);

// These give the finding the part of a whole-input mask that is in its box, which they cut to the input.
void cut_mask(Finding& finding, const Plane& plane, float level, const ParserInput& input);
// Where the weighted sum of the prototypes, planes that follow one another, is positive.
void mix_mask(Finding& finding, const Plane& prototypes, std::span<const float> weights, const ParserInput& input);

}  // namespace treadle::core::vision
