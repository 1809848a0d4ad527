#include "vision/frames.h"

#include <algorithm>
#include <filesystem>

#include "api/access.h"
#include "base/text_file.h"
#include "treadle/video.h"

namespace treadle {
namespace core::vision {
namespace {

namespace fs = std::filesystem;

bool has_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, lower_case(path.extension().string())) > 0;
}

bool is_document(const fs::path& path) { return has_extension(path, {".pdf", ".tif", ".tiff"}); }

bool is_image(const fs::path& path) {
  return is_document(path) || has_extension(path, {".bmp", ".jpeg", ".jpg", ".png", ".webp"});
}

std::vector<std::string> files_below(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error); !error && entry != fs::end(entry);
       entry.increment(error)) {
    // Such as the "._" twins that macOS leaves.
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if (is_hidden) entry.disable_recursion_pending();
    std::error_code ignored;
    if (!is_hidden && !entry->is_directory(ignored) && (is_image(*entry) || is_video(entry->path())))
      files.push_back(entry->path());
  }
  require(!error, "cannot read the folder {}: {}", folder, error.message());
  require(!files.empty(), "{}: expected images or videos in the folder, found none", folder);
  std::ranges::sort(files);
  return files;
}

}  // namespace

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return is_uri(path) || fs::is_fifo(path, ignored);
}

Frame PendingFrame::finish() && {
  try {
    if (decode) frame.picture = decode();
  } catch (const Error& error) {
    frame.error = error.what();
  }
  return std::move(frame);
}

FrameReader::FrameReader(std::span<const std::string> paths, int64_t first_source) {
  for (const std::string& path : paths) paths_.push_back({path, first_source++});
}

std::optional<PendingFrame> FrameReader::next() {
  while (!paths_.empty()) {
    PendingFrame pending{{.path = paths_.front().text, .source = paths_.front().source}};
    try {
      if (!video_ && !document_ && !open()) continue;
      if (video_ ? read_video(pending.frame) : read_page(pending)) return pending;
      if (video_) return std::nullopt;
    } catch (const Error& error) {
      Frame& frame = pending.frame;
      frame.error = is_video(frame.path) ? fmt::format("{}: {}", frame.path, error.what()) : error.what();
      close();
      return pending;
    }
  }
  return std::nullopt;
}

bool FrameReader::open() {
  const auto [path, source, is_listed] = paths_.front();
  if (std::error_code ignored; !is_listed && fs::is_directory(path, ignored)) {
    const std::vector<std::string> files = files_below(path);
    paths_.pop_front();
    for (auto file = files.rbegin(); file != files.rend(); ++file) paths_.push_front({*file, source, true});
    return false;
  }
  if (is_video(path))
    video_ = video_codec().open(path, is_stream(path));
  else if (is_document(path))
    document_ = open_document(path);
  return true;
}

bool FrameReader::read_video(Frame& frame) {
  const VideoFrame next = video_->next();
  if (next.is_end) close();
  if (!next.image) return false;
  frame.picture = api::to_public(next.image);
  frame.index = index_++;
  frame.seconds = next.seconds;
  return true;
}

bool FrameReader::read_page(PendingFrame& pending) {
  if (!document_) {
    pending.decode = [path = pending.frame.path] { return read_picture(path); };
    close();
    return true;
  }
  if (document_->pages > 1 || has_extension(pending.frame.path, {".pdf"})) pending.frame.page = index_ + 1;
  pending.decode = [render = document_->render, page = index_, name = name_of(pending.frame)] {
    try {
      return api::to_public(render(page));
    } catch (const Error& error) {
      fail("{}: {}", name, error.what());
    }
  };
  if (++index_ == document_->pages) close();
  return true;
}

void FrameReader::close() {
  video_ = nullptr;
  document_.reset();
  index_ = 0;
  paths_.pop_front();
}

}  // namespace core::vision

std::string name_of(const Frame& frame) {
  if (frame.page) return fmt::format("{}#page={}", frame.path, *frame.page);
  return frame.index ? fmt::format("{}#{}", frame.path, *frame.index) : frame.path;
}

bool is_video(const std::string& path) {
  return core::vision::is_uri(path) ||
         core::vision::has_extension(path, {".avi", ".flv", ".h264", ".h265", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4",
                                            ".mpeg", ".mpg", ".ogg", ".ogv", ".ts", ".webm", ".wmv", ".y4m"});
}

}  // namespace treadle
