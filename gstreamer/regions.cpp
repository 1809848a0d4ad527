#include "regions.h"

#include <cmath>

#include "shapes.h"
#include "treadle/image.h"

namespace treadle::gstreamer {
namespace {

constexpr const char* kName = "treadle";

Corners rectangle(guint x, guint y, guint width, guint height) {
  return corners_of(static_cast<float>(x), static_cast<float>(y), static_cast<float>(x + width),
                    static_cast<float>(y + height));
}

// x, y, width and height, inside the frame.
std::array<guint, 4> place_of(const Corners& box, const GstVideoInfo& frame) {
  const auto inside = [](float value, int size) {
    return static_cast<guint>(std::lround(std::fmin(std::fmax(value, 0), size)));
  };
  const auto [left, top, right, bottom] = bounds_of(box);
  const guint x = inside(left, frame.width), y = inside(top, frame.height);
  return {x, y, inside(right, frame.width) - x, inside(bottom, frame.height) - y};
}

// A turned box is used as long as nothing has moved the region since.
Corners box_of(RegionMeta* region, const GstVideoInfo& frame) {
  const GstStructure* own = gst_video_region_of_interest_meta_get_param(region, kName);
  const GValue* numbers = own ? gst_structure_get_value(own, "corners") : nullptr;
  if (numbers) {
    const auto at = [&](size_t i) { return g_value_get_float(gst_value_array_get_value(numbers, i)); };
    Corners turned;
    for (size_t i = 0; i < turned.size(); ++i) turned[i] = {at(2 * i), at(2 * i + 1)};
    if (place_of(turned, frame) == std::array{region->x, region->y, region->w, region->h}) return turned;
  }
  return rectangle(region->x, region->y, region->w, region->h);
}

template <class Fill>
void append(GValue* array, GType type, const Fill& fill) {
  GValue item = G_VALUE_INIT;
  fill(g_value_init(&item, type));
  gst_value_array_append_and_take_value(array, &item);
}

}  // namespace

std::vector<UpstreamRegion> upstream_regions(GstBuffer* buffer, const GstVideoInfo& format) {
  std::vector<UpstreamRegion> regions;
  void* state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    UpstreamRegion& region = regions.emplace_back(reinterpret_cast<RegionMeta*>(meta));
    region.finding.box = box_of(region.meta, format);
    const GstStructure* own = gst_video_region_of_interest_meta_get_param(region.meta, kName);
    if (!own) continue;
    gst_structure_get_int(own, "gie-id", &region.element);
    gst_structure_get_int(own, "class-id", &region.finding.class_id);
    gst_structure_get_int64(own, "track-id", &region.finding.track);
  }
  return regions;
}

GstStructure* describe(const Finding& finding, int element) {
  g_autofree char* text = g_utf8_make_valid(finding.text.c_str(), -1);
  GstStructure* fields =
      gst_structure_new(kName, "gie-id", G_TYPE_INT, element, "text", G_TYPE_STRING, text, "class-id", G_TYPE_INT,
                        finding.class_id, "confidence", G_TYPE_DOUBLE, double{finding.score}, nullptr);
  if (finding.track >= 0) gst_structure_set(fields, "track-id", G_TYPE_INT64, finding.track, nullptr);
  add_shapes(fields, finding);
  if (!finding.box) return fields;
  GValue corners = G_VALUE_INIT;
  g_value_init(&corners, GST_TYPE_ARRAY);
  for (const Point& corner : *finding.box)
    for (const float number : {corner.x, corner.y})
      append(&corners, G_TYPE_FLOAT, [&](GValue* item) { g_value_set_float(item, number); });
  gst_structure_take_value(fields, "corners", &corners);
  return fields;
}

RegionMeta* attach(GstBuffer* buffer, const GstVideoInfo& format, const Finding& finding, int element,
                   const RegionMeta* parent) {
  const auto [x, y, width, height] =
      place_of(finding.box.value_or(rectangle(0, 0, format.width, format.height)), format);
  // A region's type is interned for good, so it is never text that was read.
  RegionMeta* region = gst_buffer_add_video_region_of_interest_meta(
      buffer, finding.class_id < 0 ? "text" : finding.text.c_str(), x, y, width, height);
  region->id = static_cast<int>(gst_buffer_get_n_meta(buffer, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE));
  if (parent) region->parent_id = parent->id;
  gst_video_region_of_interest_meta_add_param(region, describe(finding, element));
  return region;
}

void add_findings(GstStructure* message, const Findings& findings, int element) {
  GValue all = G_VALUE_INIT;
  g_value_init(&all, GST_TYPE_ARRAY);
  std::string text;
  for (const Finding& finding : findings) {
    append(&all, GST_TYPE_STRUCTURE, [&](GValue* item) { g_value_take_boxed(item, describe(finding, element)); });
    if (!finding.values) text += (text.empty() ? "" : "\t") + finding.text;
  }
  g_autofree char* valid = g_utf8_make_valid(text.c_str(), -1);
  gst_structure_set(message, "text", G_TYPE_STRING, valid, nullptr);
  gst_structure_take_value(message, "findings", &all);
}

}  // namespace treadle::gstreamer
