#include "box_filter.h"

#include <glib.h>

#include "treadle/image.h"

namespace treadle::gstreamer {
namespace {

// False if nothing is left.
bool keep_between(Finding& finding, float top, float bottom, bool crops) {
  const std::array<float, 4> bounds = bounds_of(*finding.box);
  if (bounds[1] >= top && bounds[3] <= bottom) return true;
  const float new_top = std::max(bounds[1], top), new_bottom = std::min(bounds[3], bottom);
  if (!crops || new_top >= new_bottom) return false;
  finding.box = corners_of(bounds[0], new_top, bounds[2], new_bottom);
  if (!finding.mask) return true;
  const Shape shape = finding.mask->shape();
  const auto row = [&](float y) {
    return static_cast<int64_t>((y - bounds[1]) / (bounds[3] - bounds[1]) * static_cast<float>(shape[0]));
  };
  const int64_t first = row(new_top);
  finding.mask = Tensor::borrow(DType::u8, {row(new_bottom) - first, shape[1]},
                                finding.mask->values<uint8_t>().data() + first * shape[1])
                     .copy();
  return true;
}

}  // namespace

bool SizeRange::holds(double width, double height) const {
  return width >= min_width && height >= min_height && (max_width <= 0 || width <= max_width) &&
         (max_height <= 0 || height <= max_height);
}

void BoxFilter::apply(Findings& findings, int frame_height) const {
  const auto keeps = [&](Finding& finding) {
    if (!finding.box) return g_utf8_strlen(finding.text.c_str(), std::ssize(finding.text)) >= shortest_text;
    if (dropped.contains(finding.class_id) || (classes > 0 && finding.class_id >= classes)) return false;
    const ClassFilter& own = by_class.contains(finding.class_id) ? by_class.at(finding.class_id) : all;
    const auto [left, top, right, bottom] = bounds_of(*finding.box);
    if (!own.sizes.holds(right - left, bottom - top)) return false;
    return keep_between(finding, own.top_margin > 0 ? static_cast<float>(own.top_margin) : top,
                        own.bottom_margin > 0 ? static_cast<float>(frame_height - own.bottom_margin) : bottom, crops);
  };
  Findings kept;
  for (Finding& finding : findings)
    if (keeps(finding)) kept.push_back(std::move(finding));
  findings = std::move(kept);
}

}  // namespace treadle::gstreamer
