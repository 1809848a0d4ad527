// The video module: GStreamer decodes whatever its installed plugins can.
#include <gst/app/app.h>
#include <gst/video/video.h>

#include <cstring>

#include "base/file.h"
#include "vision/media.h"

namespace treadle::core::vision {
namespace {

// Its demuxer counts the frames that are there, and takes that for the length.
bool is_short_avi(std::string_view file) {
  uint32_t size = 0;
  if (file.starts_with("RIFF") && file.size() >= 8) std::memcpy(&size, &file[4], sizeof size);
  return size > file.size() && size != UINT32_MAX;
}

class Video {
 public:
  explicit Video(const std::string& path) : is_short_(is_short_avi(MappedFile::open(path)->bytes())) {
    gst_init(nullptr, nullptr);
    g_autoptr(GError) error = nullptr;
    pipeline_ = gst_parse_launch(
        "filesrc name=file ! decodebin ! videoconvert ! appsink name=frames caps=video/x-raw,format=RGB sync=false "
        "max-buffers=2",
        &error);
    if (error) fail("GStreamer cannot decode video: {}; install gstreamer1.0-plugins-base", error->message);
    g_autoptr(GstElement) file = gst_bin_get_by_name(GST_BIN(pipeline_), "file");
    g_object_set(file, "location", path.c_str(), nullptr);
    sink_ = GST_APP_SINK(gst_bin_get_by_name(GST_BIN(pipeline_), "frames"));
    gst_element_set_state(pipeline_, GST_STATE_PLAYING);
  }
  Video(const Video&) = delete;
  Video& operator=(const Video&) = delete;
  ~Video() {
    gst_element_set_state(pipeline_, GST_STATE_NULL);
    gst_object_unref(sink_);
    gst_object_unref(pipeline_);
  }

  Tensor next() {
    while (true) {
      g_autoptr(GstSample) sample = gst_app_sink_try_pull_sample(sink_, 50 * GST_MSECOND);
      if (sample) return image_of(sample);
      // Frames decoded before an error have been given by now.
      g_autoptr(GstBus) bus = gst_element_get_bus(pipeline_);
      g_autoptr(GstMessage) message =
          gst_bus_pop_filtered(bus, static_cast<GstMessageType>(GST_MESSAGE_ERROR | GST_MESSAGE_EOS));
      if (message && GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) report(message);
      if (message) return end();
      g_usleep(1000);
    }
  }

 private:
  [[noreturn]] void report(GstMessage* message) const {
    g_autoptr(GError) error = nullptr;
    gst_message_parse_error(message, &error, nullptr);
    fail("the video is damaged, cut off, or needs a GStreamer plugin that is not installed; after {} frames: {}",
         frames_, error->message);
  }

  // Most containers just stop where the file does, so the length that their header gives is the only sign.
  Tensor end() const {
    constexpr GstClockTime kSlack = GST_SECOND / 2;
    require(frames_ > 0, "expected a video, found no frame");
    require(!is_short_, "the video is cut off after {} frames", frames_);
    require(!GST_CLOCK_TIME_IS_VALID(duration_) || !GST_CLOCK_TIME_IS_VALID(reached_) || reached_ + kSlack >= duration_,
            "the video is cut off: expected {:.1f} s, found {:.1f} s", static_cast<double>(duration_) / GST_SECOND,
            static_cast<double>(reached_) / GST_SECOND);
    return {};
  }

  Tensor image_of(GstSample* sample) {
    GstBuffer* buffer = gst_sample_get_buffer(sample);
    if (gint64 duration = 0; frames_++ == 0 && gst_element_query_duration(pipeline_, GST_FORMAT_TIME, &duration))
      duration_ = duration;
    if (GST_BUFFER_PTS_IS_VALID(buffer) && GST_BUFFER_DURATION_IS_VALID(buffer))
      reached_ = GST_BUFFER_PTS(buffer) + GST_BUFFER_DURATION(buffer);
    GstVideoInfo info;
    require(gst_video_info_from_caps(&info, gst_sample_get_caps(sample)) &&
                int64_t{info.width} * info.height <= kMaxImagePixels,
            "expected frames of at most {} pixels", kMaxImagePixels);
    Tensor image(DType::u8, {info.height, info.width, 3});
    GstVideoFrame frame;
    require(gst_video_frame_map(&frame, &info, buffer, GST_MAP_READ), "cannot read frame {}", frames_);
    const size_t bytes = 3 * static_cast<size_t>(info.width);
    for (int64_t y = 0; y < info.height; ++y)
      std::memcpy(image.as<char>() + y * bytes, static_cast<char*>(frame.data[0]) + y * frame.info.stride[0], bytes);
    gst_video_frame_unmap(&frame);
    return image;
  }

  bool is_short_;
  GstElement* pipeline_;
  GstAppSink* sink_;
  int64_t frames_ = 0;
  GstClockTime duration_ = GST_CLOCK_TIME_NONE, reached_ = GST_CLOCK_TIME_NONE;
};

std::function<Tensor()> open(const std::string& path) {
  return [video = std::make_shared<Video>(path)] { return video->next(); };
}

}  // namespace

extern "C" const VideoDecoder treadle_video_decoder{open};

}  // namespace treadle::core::vision
