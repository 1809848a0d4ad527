#include "vision/media.h"

#include "base/file.h"
#include "base/module.h"

namespace treadle::core::vision {
namespace {

template <class Symbol>
const Symbol& load(const std::string& module, const char* symbol, std::string_view packages) {
  try {
    return *static_cast<const Symbol*>(module_symbol(module, symbol));
  } catch (const Error& error) {
    fail("{}\n  on Debian or Ubuntu, install {}", error.what(), packages);
  }
}

bool is_tiff(std::string_view bytes) {
  using namespace std::string_view_literals;
  return std::ranges::count(std::array{"II*\0"sv, "MM\0*"sv}, bytes.substr(0, 4)) > 0;
}

}  // namespace

Document document_in(std::string_view bytes) {
  if (bytes.starts_with("%PDF-")) {
    static const auto open = load<OpenDocument>("pdf", "treadle_open_pdf", "libpoppler-glib8");
    return open(bytes);
  }
  if (is_tiff(bytes)) {
    static const auto open = *static_cast<const OpenDocument*>(module_symbol("images", "treadle_open_tiff"));
    return open(bytes);
  }
  return {1, [bytes](int64_t) { return image_codec().decode(bytes); }};
}

Document open_document(const std::string& path) {
  const auto file = MappedFile::open(path);
  try {
    const Document document = document_in(file->bytes());
    // In this order, so that the file is the last to go.
    return {document.pages, [held = std::pair(file, document.render)](int64_t page) { return held.second(page); }};
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

Tensor only_page(const Document& document) {
  require(document.pages == 1, "expected one image, found {} pages; Pipeline's run_files reads them all",
          document.pages);
  return document.render(0);
}

const VideoCodec& video_codec() {
  static const auto& codec =
      load<VideoCodec>("video", "treadle_video_codec", "gstreamer1.0-plugins-base and gstreamer1.0-plugins-good");
  return codec;
}

Tensor render_caption(const std::string& text, double size) {
  static const auto render =
      load<decltype(&render_caption)>("captions", "treadle_render_caption", "libpangocairo-1.0-0");
  return render(text, size);
}

}  // namespace treadle::core::vision
