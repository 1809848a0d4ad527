#include "vision/modules/geometry/drawing.h"

#include "vision/media.h"

namespace treadle::core::vision {
namespace {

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

// How much ink each pixel gets. OpenCV's own letters need no font to be installed, but they are only ASCII.
cv::Mat lettering(const std::string& text, double scale, int pen) {
  constexpr double kPixelsAtScaleOne = 30;
  constexpr size_t kLongestCaption = 2000;
  const std::string shown = text.substr(0, kLongestCaption);
  if (std::ranges::any_of(shown, [](unsigned char byte) { return byte >= 128; }))
    return matrix_of(render_caption(shown, kPixelsAtScaleOne * scale)).clone();
  int baseline = 0;
  const cv::Size size = cv::getTextSize(shown, cv::FONT_HERSHEY_SIMPLEX, scale, pen, &baseline);
  cv::Mat ink = cv::Mat::zeros(size + cv::Size(4, 4 + baseline), CV_8U);
  cv::putText(ink, shown, {2, size.height + 3}, cv::FONT_HERSHEY_SIMPLEX, scale, 255, pen, cv::LINE_AA);
  return ink;
}

// White on the colour.
void draw_caption(const cv::Mat& canvas, const cv::Mat& ink, const cv::Point& place, const cv::Scalar& colour) {
  const cv::Rect part = cv::Rect(place, ink.size()) & cv::Rect({}, canvas.size());
  if (part.empty()) return;
  cv::Mat coverage;
  cv::cvtColor(ink(part - place), coverage, cv::COLOR_GRAY2RGB);
  cv::multiply(coverage, (cv::Scalar::all(255) - colour) / 255, coverage);
  cv::add(coverage, colour, canvas(part));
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
    if (finding.track >= 0) caption = fmt::format("#{} {}", finding.track, caption);
    const cv::Mat ink = lettering(caption, scale, pen);
    cv::Point place(0, free_row);
    if (finding.box) {
      std::vector<cv::Point> outline;
      for (const Point& corner : *finding.box)
        outline.emplace_back(cv::saturate_cast<short>(corner.x), cv::saturate_cast<short>(corner.y));
      cv::polylines(canvas, outline, true, colour, pen + 1, cv::LINE_AA);
      const cv::Rect bounds = cv::boundingRect(outline);
      // Above the text's start if it runs rightwards, and otherwise above the whole box.
      const bool runs_right = outline[1].x - outline[0].x > std::abs(outline[1].y - outline[0].y);
      const cv::Point corner = runs_right ? cv::Point(outline[0].x, std::min(outline[0].y, outline[1].y)) : bounds.tl();
      place = {std::max(corner.x, 0), std::max(corner.y - ink.rows, 0)};
    } else {
      free_row += ink.rows;
    }
    if (!caption.empty()) draw_caption(canvas, ink, place, colour);
    draw_on(canvas, boxed);
  }
}

}  // namespace

void draw(const View& image, const Findings& findings) { draw_on(matrix_of(image), findings); }

}  // namespace treadle::core::vision
