#pragma once

#include <gst/video/video.h>

#include "config.h"

namespace treadle::gstreamer {

// Runs a pipeline on frames, and writes what it finds as GStreamer's metadata.
class Analyser {
 public:
  Analyser(Config config, const Engine& engine) : config_(std::move(config)), pipeline_(engine) {}

  void set_format(GstCaps* caps);
  // Adds regions of interest to the buffer. Gives the bus message's content, or null for a frame that is skipped.
  GstStructure* analyse(GstBuffer* buffer);

 private:
  void convert(GstBuffer* buffer);
  std::vector<GstVideoRegionOfInterestMeta*> upstream_regions(GstBuffer* buffer) const;
  GstStructure* describe(const Finding& finding) const;
  void attach(GstBuffer* buffer, const Finding& finding, const GstVideoRegionOfInterestMeta* parent) const;

  Config config_;
  Pipeline pipeline_;
  GstVideoInfo format_{}, rgb_format_{};
  std::unique_ptr<GstVideoConverter, decltype(&gst_video_converter_free)> converter_{nullptr, gst_video_converter_free};
  Tensor image_;
  uint64_t frames_ = 0;
};

}  // namespace treadle::gstreamer
