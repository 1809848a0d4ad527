#include "vision/frames.h"

#include <algorithm>
#include <filesystem>

#include "api/access.h"
#include "base/text_file.h"

namespace treadle::core::vision {
namespace {

namespace fs = std::filesystem;

bool has_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, lower_case(path.extension().string())) > 0;
}

bool is_video(const fs::path& path) {
  return has_extension(path, {".avi", ".flv", ".h264", ".h265", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg",
                              ".mpg", ".ogg", ".ogv", ".ts", ".webm", ".wmv", ".y4m"});
}

bool is_image(const fs::path& path) {
  return has_extension(path, {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"});
}

std::vector<std::string> files_below(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    // Such as the "._" twins that macOS leaves.
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if (is_hidden) entry.disable_recursion_pending();
    if (!is_hidden && (is_image(*entry) || is_video(*entry))) files.push_back(entry->path());
  }
  require(!error, "cannot read the folder {}: {}", folder, error.message());
  require(!files.empty(), "{}: expected images or videos in the folder, found none", folder);
  std::ranges::sort(files);
  return files;
}

}  // namespace

std::optional<Frame> FrameReader::next() {
  while (!paths_.empty()) {
    Frame frame{paths_.front()};
    try {
      if (read(frame)) return frame;
    } catch (const Error& error) {
      frame.error = is_video(frame.path) ? fmt::format("{}: {}", frame.path, error.what()) : error.what();
      video_ = nullptr;
      paths_.pop_front();
      return frame;
    }
  }
  return std::nullopt;
}

bool FrameReader::read(Frame& frame) {
  std::error_code ignored;
  if (video_) {
    if (const Tensor image = video_()) {
      frame.picture = api::to_public(image);
      frame.index = index_++;
      return true;
    }
    video_ = nullptr;
    paths_.pop_front();
  } else if (fs::is_directory(frame.path, ignored)) {
    const std::vector<std::string> files = files_below(frame.path);
    paths_.pop_front();
    paths_.insert(paths_.begin(), files.begin(), files.end());
  } else if (is_video(frame.path)) {
    video_ = video_decoder().open(frame.path);
    index_ = 0;
  } else {
    frame.picture = read_picture(frame.path);
    paths_.pop_front();
    return true;
  }
  return false;
}

}  // namespace treadle::core::vision
