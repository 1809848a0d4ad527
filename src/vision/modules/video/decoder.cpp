#include <fcntl.h>
#include <gst/app/app.h>
#include <gst/pbutils/pbutils.h>
#include <gst/video/video.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "vision/modules/video/launch.h"

namespace treadle::core::vision {
namespace {

// Opened so that a pipe with no writer, or with nothing in it, blocks nobody.
class Descriptor {
 public:
  explicit Descriptor(const std::string& path)
      : number(is_uri(path) ? -1 : open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
    require(is_uri(path) || number >= 0, "cannot open it: {}", std::strerror(errno));
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  const int number;
};

// Its demuxer counts the frames that are there, and takes that for the length.
bool is_short_avi(const std::string& path, int descriptor) {
  std::array<uint32_t, 2> header{};
  if (pread(descriptor, header.data(), sizeof header, 0) != sizeof header) return false;
  std::error_code ignored;
  return std::memcmp(header.data(), "RIFF", 4) == 0 && header[1] != UINT32_MAX &&
         header[1] > std::filesystem::file_size(path, ignored);
}

// `detail` is a missing plugin's, and holds its media type.
std::string_view package_for(std::string_view detail) {
  const auto has = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [&](std::string_view word) { return detail.find(word) != detail.npos; });
  };
  if (has({"quicktime", "matroska", "webm", "msvideo", "x-flv", "x-vp8", "x-vp9", "image/jpeg", "urisource-"}))
    return "gstreamer1.0-plugins-good";
  if (has({"x-ms-asf"})) return "gstreamer1.0-plugins-ugly";
  if (has({"systemstream=(boolean)true", "x-av1", "yuv4mpeg"})) return "gstreamer1.0-plugins-bad";
  return has({"x-h264", "x-h265"}) ? "gstreamer1.0-libav and gstreamer1.0-plugins-bad" : "gstreamer1.0-libav";
}

class Decoder : public VideoSource {
 public:
  Decoder(const std::string& path, bool is_stream)
      : is_stream_(is_stream),
        file_(path),
        is_short_(is_short_avi(path, file_.number)),
        launch_(fmt::format("{} ! videoconvert ! videoflip video-direction=auto ! videoconvert ! appsink name=frames "
                            "caps=video/x-raw,format=RGB sync=false max-buffers=1 enable-last-sample=false",
                            is_uri(path) ? "uridecodebin name=source"
                            : is_stream  ? "fdsrc name=source ! decodebin"
                                         : "filesrc name=source ! decodebin")),
        sink_(GST_APP_SINK(launch_.element("frames"))) {
    if (is_stream && !is_uri(path))
      g_object_set(launch_.element("source"), "fd", file_.number, nullptr);
    else
      g_object_set(launch_.element("source"), is_stream ? "uri" : "location", path.c_str(), nullptr);
    // A camera does not wait, so frames that come too fast are dropped.
    if (gst_element_set_state(launch_.get(), GST_STATE_PAUSED) == GST_STATE_CHANGE_NO_PREROLL)
      gst_app_sink_set_drop(sink_, TRUE);
    gst_element_set_state(launch_.get(), GST_STATE_PLAYING);
  }

  VideoFrame next() override {
    while (true) {
      g_autoptr(GstSample) sample = gst_app_sink_try_pull_sample(sink_, is_stream_ ? 0 : 20 * GST_MSECOND);
      read_messages();
      if (sample) return frame_of(sample);
      // Frames decoded before an error have been given by now.
      if (!error_.empty()) report();
      if (has_ended_) return end();
      if (is_stream_) return {};
      g_usleep(1000);
    }
  }

 private:
  void read_messages() {
    while (true) {
      g_autoptr(GstMessage) message = launch_.pop();
      if (!message) return;
      has_ended_ |= GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS;
      if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR && error_.empty()) error_ = error_text(message);
      if (!gst_is_missing_plugin_message(message)) continue;
      g_autofree char* detail = gst_missing_plugin_message_get_installer_detail(message);
      g_autofree char* name = gst_missing_plugin_message_get_description(message);
      if (detail && name && !std::strstr(detail, "decoder-audio/") && !std::strstr(detail, "decoder-meta/"))
        missing_ = fmt::format("GStreamer has no {}; install {}", name, package_for(detail));
    }
  }

  [[noreturn]] void report() const {
    require(frames_ > 0 || missing_.empty(), "{}", missing_);
    fail("the video is damaged, cut off or out of reach; after {} frames: {}", frames_, error_);
  }

  // Most containers just stop where the file does, so the length that their header gives is the only sign.
  VideoFrame end() const {
    constexpr GstClockTime kSlack = GST_SECOND / 2;
    require(frames_ > 0, "{}", missing_.empty() ? "expected a video, found no frame" : missing_);
    require(!is_short_, "the video is cut off after {} frames", frames_);
    require(!GST_CLOCK_TIME_IS_VALID(duration_) || !GST_CLOCK_TIME_IS_VALID(reached_) || reached_ + kSlack >= duration_,
            "the video is cut off: expected {:.1f} s, found {:.1f} s", static_cast<double>(duration_) / GST_SECOND,
            static_cast<double>(reached_) / GST_SECOND);
    return {.is_end = true};
  }

  VideoFrame frame_of(GstSample* sample) {
    GstBuffer* buffer = gst_sample_get_buffer(sample);
    if (gint64 duration = 0; frames_++ == 0 && gst_element_query_duration(launch_.get(), GST_FORMAT_TIME, &duration))
      duration_ = duration;
    if (GST_BUFFER_PTS_IS_VALID(buffer) && GST_BUFFER_DURATION_IS_VALID(buffer))
      reached_ = GST_BUFFER_PTS(buffer) + GST_BUFFER_DURATION(buffer);
    GstVideoInfo info;
    require(gst_video_info_from_caps(&info, gst_sample_get_caps(sample)) &&
                int64_t{info.width} * info.height <= kMaxImagePixels,
            "expected frames of at most {} pixels", kMaxImagePixels);
    VideoFrame result{Tensor(DType::u8, {info.height, info.width, 3})};
    GstVideoFrame frame;
    require(gst_video_frame_map(&frame, &info, buffer, GST_MAP_READ), "cannot read frame {}", frames_);
    const size_t bytes = 3 * static_cast<size_t>(info.width);
    for (int64_t y = 0; y < info.height; ++y)
      std::memcpy(result.image.as<char>() + y * bytes, static_cast<char*>(frame.data[0]) + y * frame.info.stride[0],
                  bytes);
    gst_video_frame_unmap(&frame);
    const GstSegment* segment = gst_sample_get_segment(sample);
    if (GST_BUFFER_PTS_IS_VALID(buffer) && segment->format == GST_FORMAT_TIME) {
      const GstClockTime time = gst_segment_to_stream_time(segment, GST_FORMAT_TIME, GST_BUFFER_PTS(buffer));
      if (GST_CLOCK_TIME_IS_VALID(time)) result.seconds = static_cast<double>(time) / GST_SECOND;
    }
    return result;
  }

  bool is_stream_;
  Descriptor file_;
  bool is_short_;
  GstLaunch launch_;
  GstAppSink* sink_;
  int64_t frames_ = 0;
  GstClockTime duration_ = GST_CLOCK_TIME_NONE, reached_ = GST_CLOCK_TIME_NONE;
  bool has_ended_ = false;
  std::string error_, missing_;
};

}  // namespace

std::unique_ptr<VideoSource> open_video(const std::string& path, bool is_stream) {
  return std::make_unique<Decoder>(path, is_stream);
}

}  // namespace treadle::core::vision
