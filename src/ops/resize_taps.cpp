#include <algorithm>
#include <cmath>

#include "ops/resize.h"

namespace treadle::core {
namespace {

using Coordinates = Resampling::Coordinates;
using Mode = Resampling::Mode;
using Rounding = Resampling::Rounding;

// The output's length before it is rounded to a size.
double scaled_length(const ResizeAxis& axis) {
  return axis.scale == 0 ? static_cast<double>(axis.output) : axis.scale * static_cast<double>(axis.input);
}

// Where output element `index` lies in the input.
double source_coordinate(const Resampling& resampling, const ResizeAxis& axis, int64_t index) {
  const auto x = static_cast<double>(index), input = static_cast<double>(axis.input);
  const double length = scaled_length(axis);
  const auto unscaled = [&](double at) { return at * input / length; };
  // TensorFlow and PyTorch pick the nearest element in float32, which decides the cases that fall on a boundary.
  const auto unscaled_for_nearest = [&](double at) -> double {
    if (resampling.mode != Mode::nearest || axis.scale != 0) return unscaled(at);
    return static_cast<float>(at) * (static_cast<float>(input) / static_cast<float>(length));
  };
  switch (resampling.coordinates) {
    case Coordinates::half_pixel: return unscaled(x + 0.5) - 0.5;
    case Coordinates::half_pixel_symmetric:
      return input / 2 * (1 - static_cast<double>(axis.output) / length) + unscaled(x + 0.5) - 0.5;
    case Coordinates::pytorch_half_pixel: return axis.output > 1 ? unscaled(x + 0.5) - 0.5 : 0;
    case Coordinates::align_corners: return axis.output > 1 ? x * (input - 1) / (length - 1) : 0;
    case Coordinates::asymmetric: return unscaled_for_nearest(x);
    case Coordinates::tf_half_pixel_for_nn: return unscaled_for_nearest(x + 0.5);
    case Coordinates::tf_crop_and_resize: break;
  }
  const double fraction = axis.output > 1 ? x / (length - 1) : 0.5;
  return (axis.roi_begin + fraction * (axis.roi_end - axis.roi_begin)) * (input - 1);
}

double rounded(Rounding rounding, double x) {
  switch (rounding) {
    case Rounding::round_prefer_floor: return std::ceil(x - 0.5);
    case Rounding::round_prefer_ceil: return std::floor(x + 0.5);
    case Rounding::floor: return std::floor(x);
    case Rounding::ceil: break;
  }
  return std::ceil(x);
}

double filter_weight(const Resampling& resampling, double distance) {
  const double x = std::abs(distance), a = resampling.cubic_a;
  if (resampling.mode == Mode::linear) return std::max(1 - x, 0.0);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

// Elements past either end read as the one at that end.
int32_t clamped_index(double x, const ResizeAxis& axis) {
  return x > 0 ? static_cast<int32_t>(std::min(x, static_cast<double>(axis.input - 1))) : 0;
}

}  // namespace

void ResizeTaps::compute(const Resampling& resampling, const ResizeAxis& axis) {
  const auto input = static_cast<double>(axis.input);
  const bool is_filtered = resampling.mode != Mode::nearest && !axis.is_identity() && axis.output > 0;
  // Antialiasing widens the filter by the factor that the axis shrinks, which is at most to one element.
  const double shrink =
      is_filtered && resampling.antialias ? std::clamp(scaled_length(axis) / input, 1 / input, 1.0) : 1;
  const double radius = std::ceil((resampling.mode == Mode::cubic ? 2 : 1) / shrink);
  const int64_t width = is_filtered ? 2 * static_cast<int64_t>(radius) : 1;
  checked_bytes(DType::f64, {axis.output, width});
  count = static_cast<int>(width);
  indices.assign(axis.output * width, 0);
  weights.assign(axis.output * width, 1);
  outside.assign(axis.output, 0);

  const auto phases = static_cast<double>(resampling.phases);
  for (int64_t i = 0; i < axis.output; ++i) {
    double x = axis.is_identity() ? static_cast<double>(i) : source_coordinate(resampling, axis, i);
    if (phases != 0) x = std::nearbyint(x * phases) / phases;
    outside[i] = resampling.coordinates == Coordinates::tf_crop_and_resize && !(x >= 0 && x <= input - 1);
    if (!is_filtered || outside[i] != 0) {
      indices[i * width] = clamped_index(rounded(resampling.rounding, x), axis);
      continue;
    }
    double total = 0;
    for (int t = 0; t < count; ++t) {
      const double at = std::floor(x) - radius + 1 + t;
      const bool is_excluded = resampling.exclude_outside && (at < 0 || at >= input);
      indices[i * width + t] = clamped_index(at, axis);
      total += weights[i * width + t] = is_excluded ? 0 : filter_weight(resampling, (at - x) * shrink);
    }
    for (int t = 0; t < count && total != 0; ++t) weights[i * width + t] /= total;
  }
}

}  // namespace treadle::core
