#pragma once

#include <deque>

#include "vision/media.h"

namespace treadle::core::vision {

// The images of files, folders and videos, one after another.
class FrameReader {
 public:
  explicit FrameReader(const std::vector<std::string>& paths) : paths_(paths.begin(), paths.end()) {}

  // Nothing after the last. What cannot be read gives a frame with an error.
  std::optional<Frame> next();

 private:
  // False if it only opened something, or came to a video's end.
  bool read(Frame& frame);

  std::deque<std::string> paths_;
  std::function<Tensor()> video_;  // of the first path
  int64_t index_ = 0;
};

}  // namespace treadle::core::vision
