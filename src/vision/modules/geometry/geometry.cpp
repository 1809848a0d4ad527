// The geometry module: OpenCV's contours, warps and drawing.
#include <algorithm>

#include "vision/modules/geometry/drawing.h"

namespace treadle::core::vision {
namespace {

Tensor crop(const View& image, const Corners& region, int width, int height) {
  Tensor upright(DType::u8, {height, width, image.shape[2]});
  const cv::Point2f origin(region[0].x, region[0].y);
  const cv::Point2f along = (cv::Point2f(region[1].x, region[1].y) - origin) / width;
  const cv::Point2f down = (cv::Point2f(region[3].x, region[3].y) - origin) / height;
  // The warp takes at most 32,767 pixels a side, so it is shown only the part that it needs.
  std::vector<cv::Point2f> points;
  for (const Point& corner : region) {
    points.emplace_back(std::clamp<float>(corner.x, 0, static_cast<float>(image.shape[1] - 1)),
                        std::clamp<float>(corner.y, 0, static_cast<float>(image.shape[0] - 1)));
  }
  const cv::Mat whole = matrix_of(image);
  const cv::Rect part = (cv::boundingRect(points) + cv::Size(4, 4) - cv::Point(2, 2)) & cv::Rect({}, whole.size());
  require(std::max({part.width, part.height, width, height}) < SHRT_MAX,
          "a region is {} by {} pixels; the limit is {} a side", width, height, SHRT_MAX - 1);
  // OpenCV counts from the centre of the first pixel.
  const cv::Point2f first = origin + (along + down) / 2 - cv::Point2f(0.5F, 0.5F) - cv::Point2f(part.tl());
  const cv::Matx23f inverse(along.x, down.x, first.x, along.y, down.y, first.y);
  cv::warpAffine(whole(part), matrix_of(upright), inverse, {width, height}, cv::INTER_LINEAR | cv::WARP_INVERSE_MAP,
                 cv::BORDER_REPLICATE);
  return upright;
}

// Starting with the side that is nearest to level and on top. Versions of OpenCV differ in the range of a rectangle's
// angle, but not in what it means.
Corners upright_corners(cv::RotatedRect rectangle) {
  const float quarters = std::ceil(rectangle.angle / 90 - 0.5F);
  rectangle.angle -= 90 * quarters;
  if (std::fmod(quarters, 2.F) != 0) std::swap(rectangle.size.width, rectangle.size.height);
  std::array<cv::Point2f, 4> points;  // from the bottom left, clockwise
  rectangle.points(points.data());
  Corners corners;
  for (size_t i = 0; i < corners.size(); ++i) corners[i] = {points[(i + 1) % 4].x + 0.5F, points[(i + 1) % 4].y + 0.5F};
  return corners;
}

Findings find_blobs(const View& map, double level) {
  Findings blobs;
  if (map.count() == 0) return blobs;
  const cv::Mat values = matrix_of(map);
  std::vector<std::vector<cv::Point>> contours;
  std::vector<cv::Vec4i> links;
  // Every outline, such as that of a line inside a frame, but no hole: with this mode, only holes have a parent.
  cv::findContours(values > level, contours, links, cv::RETR_CCOMP, cv::CHAIN_APPROX_SIMPLE);
  for (int i = 0; i < std::ssize(contours); ++i) {
    if (links[i][3] >= 0) continue;
    const cv::Rect bounds = cv::boundingRect(contours[i]);
    cv::Mat inside = cv::Mat::zeros(bounds.size(), CV_8U);
    cv::fillPoly(inside, std::vector{contours[i]}, 1, cv::LINE_8, 0, -bounds.tl());
    blobs.push_back({.score = static_cast<float>(cv::mean(values(bounds), inside)[0]),
                     .box = upright_corners(cv::minAreaRect(contours[i]))});
  }
  return blobs;
}

}  // namespace

extern "C" const Geometry treadle_geometry{crop, find_blobs, draw};

}  // namespace treadle::core::vision
