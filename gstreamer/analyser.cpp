#include "analyser.h"

#include <algorithm>
#include <cmath>

#include "shapes.h"
#include "treadle/format.h"
#include "treadle/image.h"

namespace treadle::gstreamer {
namespace {

using utility::require;
using Region = GstVideoRegionOfInterestMeta;

constexpr const char* kName = "treadle";

Corners rectangle(guint x, guint y, guint width, guint height) {
  return treadle::corners_of(static_cast<float>(x), static_cast<float>(y), static_cast<float>(x + width),
                             static_cast<float>(y + height));
}

// x, y, width and height, inside the frame.
std::array<guint, 4> bounds_of(const Corners& box, const GstVideoInfo& frame) {
  const auto inside = [](float value, int size) {
    return static_cast<guint>(std::lround(std::fmin(std::fmax(value, 0), size)));
  };
  const auto [left, top, right, bottom] = treadle::bounds_of(box);
  const guint x = inside(left, frame.width), y = inside(top, frame.height);
  return {x, y, inside(right, frame.width) - x, inside(bottom, frame.height) - y};
}

// A turned box is used as long as nothing has moved the region since.
Corners corners_of(Region* region, const GstVideoInfo& frame) {
  const GstStructure* own = gst_video_region_of_interest_meta_get_param(region, kName);
  const GValue* numbers = own ? gst_structure_get_value(own, "corners") : nullptr;
  if (numbers) {
    const auto at = [&](size_t i) { return g_value_get_float(gst_value_array_get_value(numbers, i)); };
    Corners turned;
    for (size_t i = 0; i < turned.size(); ++i) turned[i] = {at(2 * i), at(2 * i + 1)};
    if (bounds_of(turned, frame) == std::array{region->x, region->y, region->w, region->h}) return turned;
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

void Analyser::set_format(GstCaps* caps) {
  require(gst_video_info_from_caps(&format_, caps), "the caps are not those of raw video");
  gst_video_info_set_format(&rgb_format_, GST_VIDEO_FORMAT_RGB, format_.width, format_.height);
  image_ = Tensor(DType::u8, {format_.height, format_.width, 3});
  check_image(image_);
  rgb_format_.stride[0] = 3 * format_.width;
  rgb_format_.size = image_.bytes();
  rgb_format_.fps_n = format_.fps_n;
  rgb_format_.fps_d = format_.fps_d;
  rgb_format_.interlace_mode = format_.interlace_mode;
  converter_.reset(gst_video_converter_new(&format_, &rgb_format_, nullptr));
  require(converter_ != nullptr, "the frames cannot be converted to RGB");
}

void Analyser::convert(GstBuffer* buffer) {
  GstVideoFrame from;
  require(gst_video_frame_map(&from, &format_, buffer, GST_MAP_READ),
          "the frame is smaller than its caps say, or cannot be read");
  GstVideoFrame to{.info = rgb_format_, .data = {image_.data()}};
  gst_video_converter_frame(converter_.get(), &from, &to);
  gst_video_frame_unmap(&from);
}

std::vector<Region*> Analyser::upstream_regions(GstBuffer* buffer) const {
  std::vector<Region*> regions;
  void* state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    auto* region = reinterpret_cast<Region*>(meta);
    int source = -1, class_id = -1;
    if (const GstStructure* own = gst_video_region_of_interest_meta_get_param(region, kName))
      gst_structure_get(own, "gie-id", G_TYPE_INT, &source, "class-id", G_TYPE_INT, &class_id, nullptr);
    if (config_.takes(source, class_id, region->w, region->h)) regions.push_back(region);
  }
  return regions;
}

GstStructure* Analyser::describe(const Finding& finding) const {
  g_autofree char* text = g_utf8_make_valid(finding.text.c_str(), -1);
  GstStructure* fields =
      gst_structure_new(kName, "gie-id", G_TYPE_INT, config_.id, "text", G_TYPE_STRING, text, "class-id", G_TYPE_INT,
                        finding.class_id, "confidence", G_TYPE_DOUBLE, double{finding.score}, nullptr);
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

void Analyser::attach(GstBuffer* buffer, const Finding& finding, const Region* parent) const {
  const auto [x, y, width, height] =
      bounds_of(finding.box.value_or(rectangle(0, 0, format_.width, format_.height)), format_);
  // A region's type is interned for good, so it is never text that was read.
  Region* region = gst_buffer_add_video_region_of_interest_meta(
      buffer, finding.class_id < 0 ? "text" : finding.text.c_str(), x, y, width, height);
  region->id = static_cast<int>(gst_buffer_get_n_meta(buffer, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE));
  if (parent) region->parent_id = parent->id;
  gst_video_region_of_interest_meta_add_param(region, describe(finding));
}

GstStructure* Analyser::analyse(GstBuffer* buffer) {
  const uint64_t frame = frames_++;
  if (config_.skips(frame)) return nullptr;
  const std::vector<Region*> parents = config_.is_secondary ? upstream_regions(buffer) : std::vector<Region*>{nullptr};
  if (!parents.empty()) convert(buffer);
  std::vector<Corners> regions;
  for (Region* parent : parents)
    if (parent) regions.push_back(corners_of(parent, format_));
  std::vector<Findings> found =
      config_.is_secondary ? pipeline_.run(image_, regions) : std::vector<Findings>(1, pipeline_.run(image_));

  GValue all = G_VALUE_INIT;
  g_value_init(&all, GST_TYPE_ARRAY);
  std::string text;
  for (size_t i = 0; i < parents.size(); ++i) {
    config_.filter.apply(found[i], format_.height);
    for (Finding& finding : found[i]) {
      if (finding.box || !parents[i])
        attach(buffer, finding, parents[i]);
      else
        gst_video_region_of_interest_meta_add_param(parents[i], describe(finding));
      if (!finding.box && parents[i]) finding.box = regions[i];
      append(&all, GST_TYPE_STRUCTURE, [&](GValue* item) { g_value_take_boxed(item, describe(finding)); });
      if (!finding.values) text += (text.empty() ? "" : "\t") + finding.text;
    }
  }
  g_autofree char* valid = g_utf8_make_valid(text.c_str(), -1);
  GstStructure* message =
      gst_structure_new(kName, "gie-id", G_TYPE_INT, config_.id, "frame", G_TYPE_UINT64, frame, "timestamp",
                        G_TYPE_UINT64, GST_BUFFER_PTS(buffer), "text", G_TYPE_STRING, valid, nullptr);
  gst_structure_take_value(message, "findings", &all);
  return message;
}

}  // namespace treadle::gstreamer
