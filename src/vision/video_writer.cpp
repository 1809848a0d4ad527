#include <unistd.h>

#include <cmath>
#include <filesystem>

#include "base/text_file.h"
#include "treadle/video.h"
#include "vision/media.h"
#include "vision/preprocess.h"

namespace treadle {

struct VideoWriter::State {
  ~State() {
    sink = nullptr;
    std::error_code ignored;
    std::filesystem::remove(partial, ignored);
  }

  std::string path, partial, format;
  std::unique_ptr<core::vision::VideoSink> sink;
  std::optional<double> last_seconds;
};

VideoWriter::VideoWriter(const std::string& path)
    : state_(new State{path, fmt::format("{}.{}.partial", path, getpid()),
                       core::lower_case(std::filesystem::path(path).extension().string())}) {
  const std::string& format = state_->format;
  core::require(format == ".webm" || format == ".mkv" || format == ".avi" || format == ".mp4",
                "{}: expected a video's name that ends in .webm, .mkv, .avi or .mp4", path);
}

VideoWriter::VideoWriter(VideoWriter&&) noexcept = default;
VideoWriter& VideoWriter::operator=(VideoWriter&&) noexcept = default;
VideoWriter::~VideoWriter() = default;

void VideoWriter::write(const Tensor& image, std::optional<double> seconds) {
  constexpr double kFrameSeconds = 1.0 / 25;
  core::require(state_ != nullptr, "the video has been closed");
  const core::Tensor rgb = core::vision::with_channels(core::vision::image_view(image), 3);
  const std::optional<double> last = state_->last_seconds;
  if (!seconds || !std::isfinite(*seconds) || *seconds < 0 || seconds <= last)
    seconds = last ? *last + kFrameSeconds : 0;
  try {
    if (!state_->sink) {
      state_->sink = core::vision::video_codec().create(state_->partial, state_->format, static_cast<int>(rgb.shape[1]),
                                                        static_cast<int>(rgb.shape[0]));
    }
    state_->sink->write(rgb, *seconds);
  } catch (const Error& error) {
    core::fail("cannot write {}: {}", state_->path, error.what());
  }
  state_->last_seconds = seconds;
}

void VideoWriter::close() {
  const std::unique_ptr<State> state = std::move(state_);
  if (!state) return;
  try {
    core::require(state->sink != nullptr, "it was given no image");
    state->sink->finish();
    state->sink = nullptr;
    std::filesystem::rename(state->partial, state->path);
  } catch (const std::exception& error) {
    core::fail("cannot write {}: {}", state->path, error.what());
  }
}

}  // namespace treadle
