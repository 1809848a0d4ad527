#include "cli/drawings.h"

#include <filesystem>

#include "cli/arguments.h"

namespace treadle::cli {

namespace fs = std::filesystem;

Drawings::Drawings(std::string target, const std::vector<std::string>& paths, size_t videos)
    : target_(std::move(target)), videos_(is_video(target_) && !fs::is_directory(target_) ? videos : 0) {
  if (!target_.empty() && videos_ == 0) make_folder(target_);
  for (size_t source = 0; source < videos_; ++source) {
    for (const std::string& path : paths) {
      std::error_code ignored;
      require(!fs::equivalent(path, video_path(source), ignored), "--draw would write over the video {}", path);
    }
  }
}

std::string Drawings::video_path(size_t source) const {
  if (videos_ == 1) return target_;
  const fs::path path = target_;
  return path.parent_path() / fmt::format("{}-{}{}", path.stem().string(), source, path.extension().string());
}

void Drawings::add(const Frame& frame, const Findings& findings) {
  if (target_.empty()) return;
  const Tensor image = draw(frame.picture, findings);
  if (videos_ > 0) {
    const size_t source = videos_ == 1 ? 0 : frame.source;
    return writers_.try_emplace(source, video_path(source)).first->second.write(image, frame.seconds);
  }
  // No image is written over a source or an earlier result.
  const std::string stem = fs::path(frame.path).stem().string();
  int& repeat = repeat_[frame.source];
  if (frame.index.value_or(0) == 0 && frame.page.value_or(1) == 1) repeat = 0;
  if (repeat == 0) repeat = ++stems_[stem];
  const std::string number = frame.index  ? fmt::format("-{:06}", *frame.index)
                             : frame.page ? fmt::format("-page{:04}", *frame.page)
                                          : "";
  write_picture(
      fmt::format("{}/{}{}{}.annotated.png", target_, stem, repeat > 1 ? fmt::format("~{}", repeat) : "", number),
      image);
}

void Drawings::finish() {
  for (auto& [source, writer] : writers_) writer.close();
}

}  // namespace treadle::cli
