#pragma once

#include <gst/gst.h>

#include "vision/media.h"

namespace treadle::core::vision {

// A GStreamer pipeline, which stops when this is destroyed.
class GstLaunch {
 public:
  // In gst-launch's syntax. Throws, with the package to install, if an element is missing.
  explicit GstLaunch(const std::string& description);
  GstLaunch(const GstLaunch&) = delete;
  GstLaunch& operator=(const GstLaunch&) = delete;
  ~GstLaunch();

  GstElement* get() const { return pipeline_; }
  // Owned by the pipeline.
  GstElement* element(const char* name) const;
  // Null if no message is waiting.
  GstMessage* pop(GstClockTime wait = 0) const;

 private:
  GstElement* pipeline_;
};

std::string error_text(GstMessage* message);

std::unique_ptr<VideoSource> open_video(const std::string& path, bool is_stream);
std::unique_ptr<VideoSink> create_video(const std::string& path, const std::string& format, int width, int height);

}  // namespace treadle::core::vision
