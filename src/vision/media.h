#pragma once

#include <optional>

#include "vision/image.h"

// What the modules for documents, video and captions do for the core. Each accessor loads its module on first use, and
// names the packages to install if it cannot.
namespace treadle::core::vision {

struct Document {
  int64_t pages;  // at least one
  // As RGB. Pages count from 0. Any thread may call it.
  std::function<Tensor(int64_t page)> render;
};
// The bytes must outlive the document.
using OpenDocument = Document (*)(std::string_view bytes);

// A TIFF or a PDF, or else one image as a page.
Document document_in(std::string_view bytes);
// The same for a file. Errors name the path, but not those of `render`.
Document open_document(const std::string& path);

// Throws if there are several.
Tensor only_page(const Document& document);

struct VideoFrame {
  Tensor image;  // RGB and upright; empty if there is none
  std::optional<double> seconds;
  bool is_end = false;
};

class VideoSource {
 public:
  virtual ~VideoSource() = default;
  // A file waits for its next frame, and a stream does not. Throws the reason that the video cannot be read.
  virtual VideoFrame next() = 0;
};

class VideoSink {
 public:
  virtual ~VideoSink() = default;
  virtual void write(const View& rgb, double seconds) = 0;
  // Until the file is whole.
  virtual void finish() = 0;
};

struct VideoCodec {
  std::unique_ptr<VideoSource> (*open)(const std::string& path, bool is_stream);
  // `format` is an extension, such as ".webm".
  std::unique_ptr<VideoSink> (*create)(const std::string& path, const std::string& format, int width, int height);
};
const VideoCodec& video_codec();

inline bool is_uri(const std::string& path) {
  const size_t end = path.find_first_not_of("abcdefghijklmnopqrstuvwxyz");
  return end > 0 && end != std::string::npos && path.compare(end, 3, "://") == 0;
}

// One line of UTF-8 in any script, with letters this many pixels high, as coverage: uint8 [height, width, 1].
Tensor render_caption(const std::string& text, double size);

}  // namespace treadle::core::vision
