#include "vision/image.h"

#include "api/access.h"
#include "base/file.h"
#include "base/module.h"
#include "vision/media.h"
#include "vision/preprocess.h"

namespace treadle {
namespace core::vision {

View image_view(const treadle::Tensor& image) {
  const View view = api::host_view(image);
  require(view.dtype == DType::u8 && view.rank() == 3 && (view.shape[2] == 1 || view.shape[2] == 3) && view.count() > 0,
          "expected an image, uint8[height, width, 3 or 1], found {}", view);
  require(view.shape.count(0, 2) <= kMaxImagePixels, "expected at most {} pixels, found {} by {}", kMaxImagePixels,
          view.shape[1], view.shape[0]);
  return view;
}

Image Image::of(const treadle::Tensor& image, std::optional<YuvMatrix> nv12) {
  const View view = nv12 ? api::host_view(image) : image_view(image);
  if (!nv12) return {view, view.shape[2] == 1 ? PixelFormat::grey : PixelFormat::rgb};
  require(view.dtype == DType::u8 && view.rank() == 2 && view.count() > 0 && view.shape[0] % 3 == 0 &&
              view.shape[1] % 2 == 0,
          "expected NV12, uint8[height * 3 / 2, width] with even sizes, found {}", view);
  const Image frame{view, *nv12 == YuvMatrix::bt601 ? PixelFormat::nv12_bt601 : PixelFormat::nv12_bt709};
  require(frame.width() * frame.height() <= kMaxImagePixels, "expected at most {} pixels, found {} by {}",
          kMaxImagePixels, frame.width(), frame.height());
  return frame;
}

Tensor Image::to_rgb() const {
  const int64_t columns = width(), rows = height();
  Tensor rgb(DType::u8, {rows, columns, 3});
  auto* to = rgb.as<std::array<uint8_t, 3>>();
  for (int64_t y = 0; y < rows; ++y)
    for (int64_t x = 0; x < columns; ++x) *to++ = pixel_at(pixels.as<uint8_t>(), format, columns, rows, x, y);
  return rgb;
}

const ImageCodec& image_codec() {
  static const auto* const codec = static_cast<const ImageCodec*>(module_symbol("images", "treadle_image_codec"));
  return *codec;
}

const Geometry& geometry() {
  static const auto* const functions = static_cast<const Geometry*>(module_symbol("geometry", "treadle_geometry"));
  return *functions;
}

}  // namespace core::vision

Tensor read_picture(const std::string& path) {
  const core::vision::Document document = core::vision::open_document(path);
  try {
    return api::to_public(core::vision::only_page(document));
  } catch (const Error& error) {
    core::fail("{}: {}", path, error.what());
  }
}

void write_picture(const std::string& path, const Tensor& image) {
  const std::string bytes = core::vision::image_codec().encode_png(core::vision::image_view(image));
  core::AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

Tensor draw(const Tensor& image, const Findings& findings) {
  const core::Tensor copy = core::vision::with_channels(core::vision::image_view(image), 3);
  core::vision::geometry().draw(copy, findings);
  return api::to_public(copy);
}

}  // namespace treadle
