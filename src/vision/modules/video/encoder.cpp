#include <gst/app/app.h>
#include <gst/video/video.h>

#include <cmath>

#include "vision/modules/video/launch.h"

namespace treadle::core::vision {
namespace {

// Their qualities keep small captions legible.
std::string encoder_for(const std::string& format, int width, int height) {
  if (format == ".avi") return "jpegenc quality=90 ! avimux";
  if (format == ".mp4") return "x264enc speed-preset=veryfast pass=qual quantizer=20 ! mp4mux";
  return fmt::format("vp8enc deadline=1 cpu-used=8 max-quantizer=20 target-bitrate={} ! {}",
                     std::min<int64_t>(int64_t{4} * width * height, INT_MAX),
                     format == ".mkv" ? "matroskamux" : "webmmux");
}

class Encoder : public VideoSink {
 public:
  // Colour is kept for pairs of pixels, so sizes are even.
  Encoder(const std::string& path, const std::string& format, int width, int height)
      : launch_(
            fmt::format("appsrc name=frames format=time ! videoscale ! videoconvert ! "
                        "video/x-raw,format=I420,width={},height={},pixel-aspect-ratio=1/1 ! {} ! filesink name=file",
                        width + width % 2, height + height % 2, encoder_for(format, width, height))),
        source_(GST_APP_SRC(launch_.element("frames"))) {
    g_object_set(launch_.element("file"), "location", path.c_str(), nullptr);
    gst_element_set_state(launch_.get(), GST_STATE_PLAYING);
  }

  // A frame's length and the rate are known only from the next frame, so each is held until then.
  void write(const View& rgb, double seconds) override {
    const auto time = static_cast<GstClockTime>(seconds * GST_SECOND);
    if (held_) {
      length_ = std::max<GstClockTime>(time - held_time_, 1);
      push();
    }
    held_ = Tensor::copy_of(rgb);
    held_time_ = time;
  }

  void finish() override {
    if (held_) push();
    gst_app_src_end_of_stream(source_);
    while (!read_messages(GST_CLOCK_TIME_NONE)) {
    }
  }

 private:
  void push() {
    // appsrc could block by itself, but would go on blocking after an error.
    do {
      read_messages(gst_app_src_get_current_level_bytes(source_) > held_.bytes() ? GST_MSECOND : 0);
    } while (gst_app_src_get_current_level_bytes(source_) > held_.bytes());
    if (rate_ == 0)
      rate_ = std::clamp(std::round(100.0 * GST_SECOND / static_cast<double>(length_)) / 100, 0.01, 1000.0);
    GstVideoInfo info;
    gst_video_info_set_format(&info, GST_VIDEO_FORMAT_RGB, held_.shape[1], held_.shape[0]);
    gst_util_double_to_fraction(rate_, &info.fps_n, &info.fps_d);
    g_autoptr(GstCaps) caps = gst_video_info_to_caps(&info);
    g_autoptr(GstBuffer) buffer = gst_buffer_new_allocate(nullptr, info.size, nullptr);
    const size_t bytes = 3 * static_cast<size_t>(info.width);
    for (int64_t y = 0; y < info.height; ++y)
      gst_buffer_fill(buffer, y * info.stride[0], held_.as<char>() + y * bytes, bytes);
    GST_BUFFER_PTS(buffer) = held_time_;
    GST_BUFFER_DURATION(buffer) = length_;
    g_autoptr(GstSample) sample = gst_sample_new(buffer, caps, nullptr, nullptr);
    gst_app_src_push_sample(source_, sample);
  }

  // Whether the file has ended. It waits for the first message only.
  bool read_messages(GstClockTime wait) const {
    for (;; wait = 0) {
      g_autoptr(GstMessage) message = launch_.pop(wait);
      if (!message) return false;
      if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) fail("{}", error_text(message));
      if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS) return true;
    }
  }

  GstLaunch launch_;
  GstAppSrc* source_;
  Tensor held_;
  GstClockTime held_time_ = 0, length_ = GST_SECOND / 25;
  double rate_ = 0;
};

}  // namespace

std::unique_ptr<VideoSink> create_video(const std::string& path, const std::string& format, int width, int height) {
  return std::make_unique<Encoder>(path, format, width, height);
}

}  // namespace treadle::core::vision
