#include "analyser.h"

#include "analytics.h"
#include "treadle/format.h"
#include "treadle/image.h"

namespace treadle::gstreamer {

using utility::require;

namespace {

// If a pipeline takes these frames as they are.
std::optional<YuvMatrix> nv12_matrix(const GstVideoInfo& format) {
  if (GST_VIDEO_INFO_FORMAT(&format) != GST_VIDEO_FORMAT_NV12 || GST_VIDEO_INFO_IS_INTERLACED(&format) ||
      format.width % 2 != 0 || format.height % 2 != 0 || format.colorimetry.range != GST_VIDEO_COLOR_RANGE_16_235)
    return std::nullopt;
  if (format.colorimetry.matrix == GST_VIDEO_COLOR_MATRIX_BT601) return YuvMatrix::bt601;
  return format.colorimetry.matrix == GST_VIDEO_COLOR_MATRIX_BT709 ? std::optional(YuvMatrix::bt709) : std::nullopt;
}

}  // namespace

void Analyser::set_format(GstCaps* caps) {
  require(gst_video_info_from_caps(&format_, caps), "the caps are not those of raw video");
  const int64_t width = format_.width, height = format_.height;
  frame_.image = Tensor(DType::u8, {height, width, 3});
  check_image(frame_.image);
  // On the CPU, GStreamer converts colours faster.
  frame_.nv12 = pipeline_->device() == Device::cpu ? std::nullopt : nv12_matrix(format_);
  if (frame_.nv12) {
    frame_.image = Tensor(DType::u8, {height * 3 / 2, width});
    dense_format_ = format_;
    std::fill_n(dense_format_.stride, 2, format_.width);
  } else {
    gst_video_info_set_format(&dense_format_, GST_VIDEO_FORMAT_RGB, format_.width, format_.height);
    dense_format_.stride[0] = 3 * format_.width;
    dense_format_.fps_n = format_.fps_n;
    dense_format_.fps_d = format_.fps_d;
    dense_format_.interlace_mode = format_.interlace_mode;
  }
  dense_format_.size = frame_.image.bytes();
  converter_.reset(gst_video_converter_new(&format_, &dense_format_, nullptr));
  require(converter_ != nullptr, "the frames cannot be converted to RGB");
}

void Analyser::convert(GstBuffer* buffer) {
  GstVideoFrame from;
  require(gst_video_frame_map(&from, &format_, buffer, GST_MAP_READ),
          "the frame is smaller than its caps say, or cannot be read");
  auto* pixels = static_cast<uint8_t*>(frame_.image.data());
  GstVideoFrame to{.info = dense_format_, .data = {pixels, pixels + int64_t{format_.width} * format_.height}};
  gst_video_converter_frame(converter_.get(), &from, &to);
  gst_video_frame_unmap(&from);
}

std::vector<UpstreamRegion> Analyser::look_at_frame(GstBuffer* buffer) {
  convert(buffer);
  UpstreamRegion whole{nullptr};
  whole.finding.parts = std::move(pipeline_->run({&frame_, 1})[0]);
  config_.filter.apply(whole.finding.parts, format_.height);
  return {whole};
}

std::vector<UpstreamRegion> Analyser::look_at_regions(GstBuffer* buffer, uint64_t frame) {
  std::vector<UpstreamRegion> regions = upstream_regions(buffer, format_);
  std::erase_if(regions, [&](const UpstreamRegion& region) {
    return !config_.takes(region.element, region.finding.class_id, region.meta->w, region.meta->h);
  });
  for (const UpstreamRegion& region : regions)
    if (region.finding.track >= 0) voters_.try_emplace(region.element);
  for (auto& [element, voter] : voters_) {
    Findings tracked;
    for (const UpstreamRegion& region : regions)
      if (region.element == element && region.finding.track >= 0) tracked.push_back(region.finding);
    voter.follow(tracked);
  }

  const bool is_due = config_.reinfer_interval > 0 && frame % config_.reinfer_interval == 0;
  std::vector<bool> is_read;
  std::vector<Region> crops;
  for (const auto& [meta, element, object] : regions) {
    is_read.push_back(is_due || object.track < 0 || voters_.at(element).needs_reading(object));
    if (is_read.back()) crops.push_back({frame_.image, object.box, frame_.nv12});
  }
  if (!crops.empty()) convert(buffer);
  std::vector<Findings> found = pipeline_->run(crops);
  for (size_t i = 0, next = 0; i < regions.size(); ++i) {
    Finding& object = regions[i].finding;
    if (is_read[i]) object.parts = std::move(found[next++]);
    config_.filter.apply(object.parts, format_.height);
    if (object.track >= 0) voters_.at(regions[i].element).vote(object, is_read[i]);
  }
  return regions;
}

// All the frame's boxes are followed together, whichever region each was found in.
void Analyser::follow_boxes(std::vector<UpstreamRegion>& regions) {
  Findings boxes;
  for (const UpstreamRegion& region : regions)
    boxes.insert(boxes.end(), region.finding.parts.begin(), region.finding.parts.end());
  tracker_.follow(boxes);
  // The tracker keeps their order, and drops those that are pieces of another.
  auto next = boxes.begin();
  for (UpstreamRegion& region : regions) {
    Findings kept;
    for (const Finding& part : region.finding.parts)
      if (next != boxes.end() && (!part.box || (next->box && bounds_of(*part.box) == bounds_of(*next->box))))
        kept.push_back(*next++);
    region.finding.parts = std::move(kept);
  }
}

Findings Analyser::write(GstBuffer* buffer, const UpstreamRegion& region) {
  Findings findings = region.finding.parts;
  for (Finding& finding : findings) {
    if (finding.box) {
      RegionMeta* own = attach(buffer, format_, finding, config_.id, region.meta);
      if (finding.track >= 0) first_seen_.try_emplace(finding.track, GST_BUFFER_PTS(buffer));
      add_detection(buffer, own, region.meta, finding, finding.track >= 0 ? first_seen_.at(finding.track) : 0);
      continue;
    }
    finding.track = region.finding.track;
    if (region.meta)
      gst_video_region_of_interest_meta_add_param(region.meta, describe(finding, config_.id));
    else
      attach(buffer, format_, finding, config_.id, nullptr);
    add_classification(buffer, region.meta, finding);
    finding.box = region.finding.box;
  }
  return findings;
}

void Analyser::analyse(GstBuffer* buffer) {
  const uint64_t frame = frames_++;
  if (config_.skips(frame)) return;
  std::vector<UpstreamRegion> regions = config_.is_secondary ? look_at_regions(buffer, frame) : look_at_frame(buffer);
  if (tracks_) follow_boxes(regions);
  Findings all;
  for (const UpstreamRegion& region : regions) std::ranges::move(write(buffer, region), std::back_inserter(all));
  GstStructure* message = gst_structure_new("treadle", "gie-id", G_TYPE_INT, config_.id, "frame", G_TYPE_UINT64, frame,
                                            "timestamp", G_TYPE_UINT64, GST_BUFFER_PTS(buffer), nullptr);
  add_findings(message, all, config_.id);
  post_(message);
  post_ended_tracks();
}

void Analyser::end_tracks() {
  tracker_.end_all();
  for (auto& [element, voter] : voters_) voter.end_all();
  post_ended_tracks();
}

void Analyser::post_ended_tracks() {
  for (const Track& track : tracker_.take_ended()) {
    first_seen_.erase(track.finding.track);
    post_track(track, {track.finding});
  }
  for (auto& [element, voter] : voters_)
    for (const Track& track : voter.take_ended()) post_track(track, track.finding.parts);
}

void Analyser::post_track(const Track& track, const Findings& findings) const {
  GstStructure* message = gst_structure_new("treadle-track", "gie-id", G_TYPE_INT, config_.id, "track-id", G_TYPE_INT64,
                                            track.finding.track, nullptr);
  add_findings(message, findings, config_.id);
  post_(message);
}

}  // namespace treadle::gstreamer
