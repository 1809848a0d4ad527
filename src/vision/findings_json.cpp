#include "treadle/findings_json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "api/access.h"
#include "vision/image.h"

namespace treadle {
namespace {

using Json = nlohmann::ordered_json;

double rounded(float value, double steps) { return std::round(value * steps) / steps; }
double place(float pixels) { return rounded(pixels, 100); }
double score(float value) { return rounded(value, 1e6); }

Json list_of(const Findings& findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    Json item = {{"text", finding.text}, {"score", score(finding.score)}};
    if (finding.class_id >= 0) item["class"] = finding.class_id;
    if (finding.box) {
      for (const float edge : core::vision::bounds_of(*finding.box)) item["box"].push_back(place(edge));
      for (const Point& corner : *finding.box) item["corners"].push_back({place(corner.x), place(corner.y)});
    }
    for (const Keypoint& keypoint : finding.keypoints)
      item["keypoints"].push_back({place(keypoint.x), place(keypoint.y), score(keypoint.score)});
    if (finding.mask) item["mask"] = {{"size", finding.mask->shape()}, {"counts", run_lengths(*finding.mask)}};
    if (finding.values)
      item["values"] = {{"shape", finding.values->shape()}, {"data", api::host_view(*finding.values).doubles()}};
    if (finding.track >= 0) item["track"] = finding.track;
    if (!finding.parts.empty()) item["parts"] = list_of(finding.parts);
    list.push_back(std::move(item));
  }
  return list;
}

}  // namespace

std::string to_json(const Findings& findings) {
  // Labels need not be UTF-8, and JSON must be.
  return list_of(findings).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::vector<int64_t> run_lengths(const Tensor& mask) {
  core::require(mask.shape().size() == 2, "expected a mask of [height, width], found the shape {}", mask.shape());
  const std::span<const uint8_t> cells = mask.values<uint8_t>();
  const int64_t height = mask.shape()[0], width = mask.shape()[1];
  std::vector<int64_t> runs{0};
  for (int64_t x = 0; x < width; ++x) {
    for (int64_t y = 0; y < height; ++y) {
      if ((cells[y * width + x] != 0) != (runs.size() % 2 == 0)) runs.push_back(0);
      ++runs.back();
    }
  }
  return runs;
}

}  // namespace treadle
