#pragma once

#include "treadle/video.h"

namespace treadle::cli {

// Where --draw goes: images in a folder, named after their sources, or a video for each of `videos` sources.
class Drawings {
 public:
  // With an empty `target`, nothing is drawn. Throws if it would write over one of `paths`.
  Drawings(std::string target, const std::vector<std::string>& paths, size_t videos);

  void add(const Frame& frame, const Findings& findings);
  void finish();

 private:
  std::string video_path(size_t source) const;

  std::string target_;
  size_t videos_;
  std::map<size_t, VideoWriter> writers_;
  // By source: how many files with the stem of its present one had begun, with that one.
  std::map<int64_t, int> repeat_;
  std::map<std::string, int> stems_;
};

}  // namespace treadle::cli
