#pragma once

#include <vector>

#include "ir/attrs.h"
#include "ir/operands.h"

namespace treadle::core {

// Resize(x, scales?, sizes?, roi?) resamples each axis in turn. With both, `sizes` gives the output's shape and
// `scales` the coordinates; with scales alone a size is floor(input * scale).
enum ResizeInput : uint8_t {
  kResizeX,
  kResizeScales,  // float32 [rank]
  kResizeSizes,   // [rank]
  kResizeRoi,     // float32 [2 * rank]: all beginnings, then all ends, as fractions; for tf_crop_and_resize
};

// The op's attributes, whose meanings are ONNX's.
struct Resampling {
  enum class Mode : uint8_t { nearest, linear, cubic };
  enum class Coordinates : uint8_t {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_half_pixel_for_nn,
    tf_crop_and_resize,
  };
  enum class Rounding : uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil };

  Mode mode;
  Coordinates coordinates;
  Rounding rounding;
  double cubic_a, extrapolation;
  bool exclude_outside, antialias;
  // If not 0, coordinates are rounded to this many steps an element, as by TensorFlow's table of cubic weights.
  int64_t phases;

  static Resampling of(const Attrs& attrs);  // throws on any out of range
};

// One axis of one call.
struct ResizeAxis {
  int64_t input = 0, output = 0;
  double scale = 0;  // 0 if it is output / input
  double roi_begin = 0, roi_end = 1;

  // Reads only shapes and size inputs, which are on the host.
  static ResizeAxis of(const Operands& operands, int axis);
  // If so, the axis is copied as it is, whatever the mode.
  bool is_identity() const { return input == output && (scale == 0 || scale == 1) && roi_begin == 0 && roi_end == 1; }
  bool operator==(const ResizeAxis&) const = default;
};

// Output element i is the sum over t < count of weights[i * count + t] * input[indices[i * count + t]], or else, if
// outside[i], the extrapolation value (whatever other axes would make of it). Every index is inside the input.
struct ResizeTaps {
  int count = 0;
  std::vector<int32_t> indices;
  std::vector<double> weights;
  std::vector<uint8_t> outside;

  // Reuses the vectors' memory.
  void compute(const Resampling& resampling, const ResizeAxis& axis);
};

}  // namespace treadle::core
