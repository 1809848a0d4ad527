#pragma once

#include <deque>

#include "vision/media.h"

namespace treadle::core::vision {

// A frame whose file may not have been decoded yet, so that any thread can do that.
struct PendingFrame {
  Frame finish() &&;

  Frame frame;
  std::function<treadle::Tensor()> decode;
};

// The images of files, documents, folders and videos, one after another.
class FrameReader {
 public:
  // The paths are numbered as sources from `first_source`.
  explicit FrameReader(std::span<const std::string> paths, int64_t first_source = 0);

  // Nothing after the last, or while a stream has no frame ready. What cannot be read gives a frame with an error.
  std::optional<PendingFrame> next();
  bool has_ended() const { return paths_.empty(); }

 private:
  struct Path {
    std::string text;
    int64_t source;
    bool is_listed = false;  // as a file of a folder
  };

  // Whether the first path, now open, is still to be read. A folder gives way to its files.
  bool open();
  // These two are false if there is no frame.
  bool read_video(Frame& frame);
  bool read_page(PendingFrame& pending);
  void close();

  std::deque<Path> paths_;
  // Of the first path.
  std::unique_ptr<VideoSource> video_;
  std::optional<Document> document_;
  int64_t index_ = 0;
};

// A pipe or a URI, whose frames come when they will.
bool is_stream(const std::string& path);

}  // namespace treadle::core::vision
