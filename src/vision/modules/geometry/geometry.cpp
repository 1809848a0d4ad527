// The geometry module: OpenCV's contours, warps and drawing.
#include <algorithm>
#include <opencv2/imgproc.hpp>

#include "vision/image.h"

namespace treadle::core::vision {
namespace {

cv::Mat matrix_of(const View& view) {
  const int type = view.dtype == DType::f32 ? CV_32F : CV_8UC(static_cast<int>(view.shape[2]));
  return {static_cast<int>(view.shape[0]), static_cast<int>(view.shape[1]), type, view.data};
}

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

// Starting with the side that is nearest to level and on top.
Corners upright_corners(cv::RotatedRect rectangle) {
  if (rectangle.angle > 45)
    rectangle = {rectangle.center, {rectangle.size.height, rectangle.size.width}, rectangle.angle - 90};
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
  cv::findContours(values > level, contours, cv::RETR_EXTERNAL, cv::CHAIN_APPROX_SIMPLE);
  for (int i = 0; i < std::ssize(contours); ++i) {
    const cv::Rect bounds = cv::boundingRect(contours[i]);
    cv::Mat inside = cv::Mat::zeros(bounds.size(), CV_8U);
    cv::fillPoly(inside, std::vector{contours[i]}, 1, cv::LINE_8, 0, -bounds.tl());
    blobs.push_back({.score = static_cast<float>(cv::mean(values(bounds), inside)[0]),
                     .box = upright_corners(cv::minAreaRect(contours[i]))});
  }
  return blobs;
}

// Tints the pixels of the object. The mask is stretched over the box, which may be turned.
void draw_mask(const cv::Mat& canvas, const treadle::Tensor& mask, const Corners& box, const cv::Scalar& colour) {
  constexpr double kOpacity = 0.45;
  require(mask.shape().size() == 2, "expected a mask of [height, width], found the shape {}", mask.shape());
  std::vector<cv::Point2f> corners;
  for (const Point& corner : box)
    corners.emplace_back(cv::saturate_cast<short>(corner.x), cv::saturate_cast<short>(corner.y));
  const cv::Rect part = cv::boundingRect(corners) & cv::Rect({}, canvas.size());
  if (part.empty() || mask.count() == 0) return;
  const cv::Mat cells(static_cast<int>(mask.shape()[0]), static_cast<int>(mask.shape()[1]), CV_8U,
                      mask.values<uint8_t>().data());
  const cv::Point2f along = (corners[1] - corners[0]) / cells.cols, down = (corners[3] - corners[0]) / cells.rows;
  const cv::Point2f first = corners[0] + (along + down) / 2 - cv::Point2f(0.5F, 0.5F) - cv::Point2f(part.tl());
  cv::Mat inside, tinted;
  cv::warpAffine(cells, inside, cv::Matx23f(along.x, down.x, first.x, along.y, down.y, first.y), part.size(),
                 cv::INTER_NEAREST);
  cv::addWeighted(canvas(part), 1 - kOpacity, cv::Mat(part.size(), canvas.type(), colour), kOpacity, 0, tinted);
  tinted.copyTo(canvas(part), inside);
}

void draw_keypoints(const cv::Mat& canvas, const std::vector<Keypoint>& keypoints, const cv::Scalar& colour, int pen) {
  constexpr float kVisible = 0.5;
  for (const Keypoint& keypoint : keypoints) {
    if (keypoint.score < kVisible) continue;
    const cv::Point centre(cv::saturate_cast<short>(keypoint.x), cv::saturate_cast<short>(keypoint.y));
    cv::circle(canvas, centre, 3 * pen + 1, {255, 255, 255}, cv::FILLED, cv::LINE_AA);
    cv::circle(canvas, centre, 3 * pen, colour, cv::FILLED, cv::LINE_AA);
  }
}

void draw_on(const cv::Mat& canvas, const Findings& findings) {
  const std::array<cv::Scalar, 6> colours{
      {{0, 114, 178}, {213, 94, 0}, {0, 138, 95}, {184, 81, 147}, {150, 110, 0}, {90, 90, 90}}};
  const double scale = std::max(0.45, std::max(canvas.cols, canvas.rows) / 1800.0);
  const int pen = static_cast<int>(std::ceil(scale));
  int free_row = 0;
  for (const Finding& finding : findings) {
    const cv::Scalar& colour = colours[std::max(finding.class_id, 0) % colours.size()];
    if (finding.mask && finding.box) draw_mask(canvas, *finding.mask, *finding.box, colour);
    draw_keypoints(canvas, finding.keypoints, colour, pen);
    std::string caption = finding.text;
    Findings boxed;
    for (const Finding& part : finding.parts) {
      if (part.box) boxed.push_back(part);
      if (!part.box) caption = part.class_id < 0 ? part.text : caption + " " + part.text;
    }
    int baseline = 0;
    cv::Size size = cv::getTextSize(caption, cv::FONT_HERSHEY_SIMPLEX, scale, pen, &baseline);
    size += cv::Size(4, 4 + baseline);
    cv::Point place(0, free_row);
    if (finding.box) {
      std::vector<cv::Point> outline;
      for (const Point& corner : *finding.box)
        outline.emplace_back(cv::saturate_cast<short>(corner.x), cv::saturate_cast<short>(corner.y));
      cv::polylines(canvas, outline, true, colour, pen + 1, cv::LINE_AA);
      place = {std::max(outline[0].x, 0), std::max(std::min(outline[0].y, outline[1].y) - size.height, 0)};
    } else {
      free_row += size.height;
    }
    if (!caption.empty()) cv::rectangle(canvas, {place, size}, colour, cv::FILLED);
    cv::putText(canvas, caption, place + cv::Point(2, size.height - baseline - 1), cv::FONT_HERSHEY_SIMPLEX, scale,
                {255, 255, 255}, pen, cv::LINE_AA);
    draw_on(canvas, boxed);
  }
}

void draw(const View& image, const Findings& findings) { draw_on(matrix_of(image), findings); }

}  // namespace

extern "C" const Geometry treadle_geometry{crop, find_blobs, draw};

}  // namespace treadle::core::vision
