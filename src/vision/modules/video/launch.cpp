// The video module: GStreamer decodes and encodes whatever its installed plugins can.
#include "vision/modules/video/launch.h"

namespace treadle::core::vision {
namespace {

std::string_view package_with(std::string_view element) {
  if (element == "x264enc") return "gstreamer1.0-plugins-ugly";
  const bool is_base = element.starts_with("app") || element.ends_with("decodebin") || element == "videoconvert" ||
                       element == "videoscale";
  return is_base ? "gstreamer1.0-plugins-base" : "gstreamer1.0-plugins-good";
}

}  // namespace

GstLaunch::GstLaunch(const std::string& description) {
  gst_init(nullptr, nullptr);
  g_autoptr(GError) error = nullptr;
  g_autoptr(GstParseContext) context = gst_parse_context_new();
  pipeline_ = gst_parse_launch_full(description.c_str(), context, GST_PARSE_FLAG_FATAL_ERRORS, &error);
  if (pipeline_) return;
  g_auto(GStrv) missing = gst_parse_context_get_missing_elements(context);
  if (missing) fail("GStreamer lacks the element {}; install {}", missing[0], package_with(missing[0]));
  fail("GStreamer cannot start: {}", error->message);
}

GstLaunch::~GstLaunch() {
  gst_element_set_state(pipeline_, GST_STATE_NULL);
  gst_object_unref(pipeline_);
}

GstElement* GstLaunch::element(const char* name) const {
  g_autoptr(GstElement) found = gst_bin_get_by_name(GST_BIN(pipeline_), name);
  return found;
}

GstMessage* GstLaunch::pop(GstClockTime wait) const {
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline_);
  return gst_bus_timed_pop(bus, wait);
}

std::string error_text(GstMessage* message) {
  g_autoptr(GError) error = nullptr;
  gst_message_parse_error(message, &error, nullptr);
  return error->message;
}

extern "C" const VideoCodec treadle_video_codec{open_video, create_video};

}  // namespace treadle::core::vision
