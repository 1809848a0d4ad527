#include "vision/map_back.h"

#include <algorithm>
#include <cmath>

namespace treadle::core::vision {
namespace {

bool is_upright(const Corners& box) { return box[0].y == box[1].y && box[0].x == box[3].x; }

Point clamped(const Point& point) { return {std::clamp(point.x, 0.F, 1.F), std::clamp(point.y, 0.F, 1.F)}; }

// Of `count` cells that reach from `low` to `high`, the range of those in the `length` pixels from `first`.
std::pair<int64_t, int64_t> cells_inside(int64_t count, float low, float high, int64_t first, int64_t length) {
  if (!(low < high)) return {0, 0};
  const auto cells = static_cast<float>(count);
  // Most masks are the whole pixels inside their box.
  const bool are_pixels = std::ceil(high) - std::ceil(low) == cells;
  const auto cell = [&](int64_t pixel) {
    const auto edge = static_cast<float>(pixel);
    return std::lround(
        std::clamp(are_pixels ? edge - std::ceil(low) : (edge - low) / (high - low) * cells, 0.F, cells));
  };
  return {cell(first), cell(first + length)};
}

// The part of a box's mask that lies on the image.
treadle::Tensor cropped(const treadle::Tensor& mask, const Corners& box, const Placement& at) {
  require(mask.shape().size() == 2, "expected a mask of [height, width], found the shape {}", mask.shape());
  const auto [top, bottom] = cells_inside(mask.shape()[0], box[0].y, box[2].y, at.top, at.scaled_height);
  const auto [left, right] = cells_inside(mask.shape()[1], box[0].x, box[2].x, at.left, at.scaled_width);
  treadle::Tensor part(DType::u8, {bottom - top, right - left});
  for (int64_t y = top; y < bottom; ++y)
    std::copy_n(mask.values<uint8_t>().begin() + y * mask.shape()[1] + left, right - left,
                part.values<uint8_t>().begin() + (y - top) * (right - left));
  return part;
}

bool has_blank_mask(const Finding& finding) {
  return finding.mask && std::ranges::count(finding.mask->values<uint8_t>(), 0) == finding.mask->count();
}

}  // namespace

void map_back(Findings& findings, const Placement& at, const Corners& frame) {
  const auto in_frame = [&](const Point& point) {
    return Point{(point.x - static_cast<float>(at.left)) / static_cast<float>(at.scaled_width),
                 (point.y - static_cast<float>(at.top)) / static_cast<float>(at.scaled_height)};
  };
  const auto in_image = [&](const Point& part) {
    return Point{frame[0].x + part.x * (frame[1].x - frame[0].x) + part.y * (frame[3].x - frame[0].x),
                 frame[0].y + part.x * (frame[1].y - frame[0].y) + part.y * (frame[3].y - frame[0].y)};
  };
  for (Finding& finding : findings) {
    map_back(finding.parts, at, frame);
    for (Keypoint& keypoint : finding.keypoints) {
      const Point point = in_image(clamped(in_frame({keypoint.x, keypoint.y})));
      keypoint = {point.x, point.y, keypoint.score};
    }
    if (!finding.box) continue;
    Corners& box = *finding.box;
    const bool clips = is_upright(box);
    if (clips && finding.mask) finding.mask = cropped(*finding.mask, box, at);
    for (Point& corner : box) corner = in_image(clips ? clamped(in_frame(corner)) : in_frame(corner));
  }
  std::erase_if(findings, has_blank_mask);
}

}  // namespace treadle::core::vision
