#pragma once

#include "regions.h"
#include "shared_pipeline.h"
#include "treadle/video.h"

namespace treadle::gstreamer {

// Runs a pipeline on one source's frames, and writes what it finds as GStreamer's metadata.
class Analyser {
 public:
  // `post` takes over the content of each bus message.
  Analyser(Config config, std::shared_ptr<SharedPipeline> pipeline, bool tracks,
           std::function<void(GstStructure*)> post)
      : config_(std::move(config)), pipeline_(std::move(pipeline)), tracks_(tracks), post_(std::move(post)) {}

  void set_format(GstCaps* caps);
  void analyse(GstBuffer* buffer);
  // At the end of the stream, or where it jumps.
  void end_tracks();

 private:
  void convert(GstBuffer* buffer);
  // Each gives its regions, or the one that stands for the frame, with what was found as their parts.
  std::vector<UpstreamRegion> look_at_frame(GstBuffer* buffer);
  std::vector<UpstreamRegion> look_at_regions(GstBuffer* buffer, uint64_t frame);
  void follow_boxes(std::vector<UpstreamRegion>& regions);
  Findings write(GstBuffer* buffer, const UpstreamRegion& region);
  void post_ended_tracks();
  void post_track(const Track& track, const Findings& findings) const;

  Config config_;
  std::shared_ptr<SharedPipeline> pipeline_;
  bool tracks_;
  std::function<void(GstStructure*)> post_;
  GstVideoInfo format_{}, dense_format_{};
  std::unique_ptr<GstVideoConverter, decltype(&gst_video_converter_free)> converter_{nullptr, gst_video_converter_free};
  Region frame_;  // with no box
  uint64_t frames_ = 0;
  Tracker tracker_;                             // of the boxes that it finds
  std::map<int64_t, GstClockTime> first_seen_;  // by their tracks
  std::map<int, Tracker> voters_;               // of upstream objects, by the element that tracks them
};

}  // namespace treadle::gstreamer
