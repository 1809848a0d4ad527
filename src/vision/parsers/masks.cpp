#include "vision/parsers/masks.h"

#include <algorithm>
#include <cmath>

#include "vision/image.h"

namespace treadle::core::vision {
namespace {

// The two cells of a plane's axis that a pixel lies between.
struct Tap {
  Tap(int64_t pixel, int64_t pixels, int64_t cells) {
    const double place = std::max(
        (static_cast<double>(pixel) + 0.5) * static_cast<double>(cells) / static_cast<double>(pixels) - 0.5, 0.0);
    low = std::min(static_cast<int64_t>(place), cells - 1);
    high = std::min(low + 1, cells - 1);
    weight = static_cast<float>(place - static_cast<double>(low));
  }

  float of(float a, float b) const { return a + (b - a) * weight; }

  int64_t low, high;
  float weight;
};

}  // namespace

PixelRange PixelRange::of(const Corners& box, const ParserInput& input) {
  const auto pixel = [](float edge, int64_t size) {
    return static_cast<int64_t>(std::ceil(std::clamp(edge, 0.F, static_cast<float>(size))));
  };
  const int64_t left = pixel(box[0].x, input.width), top = pixel(box[0].y, input.height);
  return {left, top, std::max(left, pixel(box[2].x, input.width)), std::max(top, pixel(box[2].y, input.height))};
}

std::vector<float> sample(const Plane& plane, const PixelRange& pixels, const ParserInput& input) {
  require(plane.height > 0 && plane.width > 0, "expected a map, found one of {} by {}", plane.width, plane.height);
  std::vector<Tap> columns;
  for (int64_t x = pixels.left; x < pixels.right; ++x) columns.emplace_back(x, input.width, plane.width);
  std::vector<float> sampled(pixels.width() * pixels.height()), line(plane.width);
  float* next = sampled.data();
  for (int64_t y = pixels.top; y < pixels.bottom && !columns.empty(); ++y) {
    const Tap row(y, input.height, plane.height);
    const float *above = plane.values + row.low * plane.width, *below = plane.values + row.high * plane.width;
    for (int64_t x = columns[0].low; x <= columns.back().high; ++x) line[x] = row.of(above[x], below[x]);
    for (const Tap& column : columns) *next++ = column.of(line[column.low], line[column.high]);
  }
  return sampled;
}

treadle::Tensor mask_of(const Plane& plane, float level) {
  treadle::Tensor mask(DType::u8, {plane.height, plane.width});
  std::transform(plane.values, plane.values + mask.count(), mask.values<uint8_t>().begin(),
                 [level](float value) { return value > level; });
  return mask;
}

void cut_mask(Finding& finding, const Plane& plane, float level, const ParserInput& input) {
  const PixelRange pixels = PixelRange::of(*finding.box, input);
  finding.mask = mask_of({sample(plane, pixels, input).data(), pixels.height(), pixels.width()}, level);
  for (Point& corner : *finding.box)
    corner = {std::clamp(corner.x, 0.F, static_cast<float>(input.width)),
              std::clamp(corner.y, 0.F, static_cast<float>(input.height))};
}

void mix_mask(Finding& finding, const Plane& prototypes, std::span<const float> weights, const ParserInput& input) {
  const PixelRange pixels = PixelRange::of(*finding.box, input);
  std::vector<float> sums(prototypes.height * prototypes.width);
  if (!sums.empty()) {
    // Only the rows that the box reads.
    const int64_t begin = Tap(pixels.top, input.height, prototypes.height).low * prototypes.width;
    const int64_t end = (Tap(pixels.bottom, input.height, prototypes.height).high + 1) * prototypes.width;
    for (size_t k = 0; k < weights.size(); ++k) {
      const float *plane = prototypes.values + k * sums.size(), weight = weights[k];
      for (int64_t i = begin; i < end; ++i) sums[i] += weight * plane[i];
    }
  }
  cut_mask(finding, {sums.data(), prototypes.height, prototypes.width}, 0, input);
}

}  // namespace treadle::core::vision
