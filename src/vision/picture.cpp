#include "vision/picture.h"

#include "api/access.h"
#include "base/file.h"
#include "base/module.h"
#include "vision/preprocess.h"

namespace treadle {
namespace core::vision {

View picture_view(const treadle::Tensor& picture) {
  const View view = api::host_view(picture);
  require(view.dtype == DType::u8 && view.rank() == 3 && (view.shape[2] == 1 || view.shape[2] == 3) && view.count() > 0,
          "expected a picture, uint8[height, width, 3 or 1], found {}", view);
  require(view.shape.count(0, 2) <= kMaxPicturePixels, "expected at most {} pixels, found {} by {}", kMaxPicturePixels,
          view.shape[1], view.shape[0]);
  return view;
}

const PictureCodec& picture_codec() {
  static const auto* const codec = static_cast<const PictureCodec*>(module_symbol("pictures", "treadle_picture_codec"));
  return *codec;
}

const Geometry& geometry() {
  static const auto* const functions = static_cast<const Geometry*>(module_symbol("geometry", "treadle_geometry"));
  return *functions;
}

const VideoDecoder& video_decoder() {
  static const auto* const decoder = static_cast<const VideoDecoder*>(module_symbol("video", "treadle_video_decoder"));
  return *decoder;
}

}  // namespace core::vision

Tensor read_picture(const std::string& path) {
  const auto file = core::MappedFile::open(path);
  try {
    return api::to_public(core::vision::picture_codec().decode(file->bytes()));
  } catch (const Error& error) {
    core::fail("{}: {}", path, error.what());
  }
}

void write_picture(const std::string& path, const Tensor& picture) {
  const std::string bytes = core::vision::picture_codec().encode_png(core::vision::picture_view(picture));
  core::AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

Tensor draw(const Tensor& picture, const Findings& findings) {
  const core::Tensor copy = core::vision::with_channels(core::vision::picture_view(picture), 3);
  core::vision::geometry().draw(copy, findings);
  return api::to_public(copy);
}

}  // namespace treadle
