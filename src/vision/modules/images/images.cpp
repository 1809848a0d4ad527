// The image module: Leptonica decodes and encodes, and libexif says which way is up.
#include <allheaders.h>
#include <libexif/exif-data.h>

#include "vision/image.h"
#include "vision/preprocess.h"

namespace treadle::core::vision {
namespace {

constexpr const char* kExpected = "expected a PNG, JPEG, TIFF, BMP or WebP image";

struct PixDeleter {
  void operator()(PIX* pix) const { pixDestroy(&pix); }
};
using Image = std::unique_ptr<PIX, PixDeleter>;

Image checked(PIX* pix) {
  require(pix != nullptr, "{}, found one that is damaged, cut off or of a kind that cannot be decoded", kExpected);
  return Image(pix);
}

Image decode(const uint8_t* data, size_t size) {
  constexpr size_t kMagicBytes = 12;
  int format = IFF_UNKNOWN, width = 0, height = 0;
  if (size >= kMagicBytes) findFileFormatBuffer(data, &format);
  require(format != IFF_UNKNOWN, "{}, found {}", kExpected, size == 0 ? "an empty file" : "a file of another kind");
  pixReadHeaderMem(data, size, &format, &width, &height, nullptr, nullptr, nullptr);
  require(int64_t{width} * height <= kMaxImagePixels, "expected at most {} pixels, found {} by {}", kMaxImagePixels,
          width, height);
  return checked(pixReadMem(data, size));
}

// Transparency is drawn on white, unless it surrounds light ink, which would vanish.
Image flatten(Image rgba) {
  if (pixGetSpp(rgba.get()) != 4) return rgba;
  const uint32_t* pixels = pixGetData(rgba.get());
  const int64_t count = int64_t{pixGetWidth(rgba.get())} * pixGetHeight(rgba.get());
  int64_t opacity = 0, light = 0;
  for (const uint32_t& pixel : std::span(pixels, count)) {
    const int64_t alpha = GET_DATA_BYTE(&pixel, L_ALPHA_CHANNEL);
    opacity += alpha;
    light += alpha * GET_DATA_BYTE(&pixel, COLOR_GREEN);
  }
  // A BMP's fourth byte is often just padding, and all zero.
  if (opacity == 0 && pixGetInputFormat(rgba.get()) == IFF_BMP) return rgba;
  const bool has_light_ink = opacity < count * 255 / 2 && light > opacity * 160;
  return checked(pixAlphaBlendUniform(rgba.get(), has_light_ink ? 0 : 0xffffff00));
}

Image to_rgb(Image pix) {
  if (pixGetColormap(pix.get())) pix = checked(pixRemoveColormap(pix.get(), REMOVE_CMAP_BASED_ON_SRC));
  if (pixGetDepth(pix.get()) == 16) pix = checked(pixConvert16To8(pix.get(), L_MS_BYTE));
  return pixGetDepth(pix.get()) == 32 ? flatten(std::move(pix)) : checked(pixConvertTo32(pix.get()));
}

// From 1, upright, to 8.
int exif_orientation(const uint8_t* data, size_t size) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(exif_data_new_from_data(data, size),
                                                                   exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  const int orientation =
      entry && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(exif.get())) : 1;
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Image turn_upright(Image pix, int orientation) {
  constexpr int kQuarterTurns[] = {0, 0, 2, 2, 1, 1, 3, 3};
  constexpr bool kThenMirrored[] = {false, true, false, true, true, false, true, false};
  if (kQuarterTurns[orientation - 1] != 0) pix = checked(pixRotateOrth(pix.get(), kQuarterTurns[orientation - 1]));
  return kThenMirrored[orientation - 1] ? checked(pixFlipLR(nullptr, pix.get())) : std::move(pix);
}

// Calls visit(word, byte in the word, index in the tensor) for each channel of each pixel of a 32-bit image.
template <class Visit>
void for_each_sample(PIX* pix, const Visit& visit) {
  const std::span words(pixGetData(pix), int64_t{pixGetWidth(pix)} * pixGetHeight(pix));
  for (int64_t i = 0; i < std::ssize(words); ++i)
    for (int channel = 0; channel < 3; ++channel) visit(&words[i], channel, 3 * i + channel);
}

Tensor decode_image(std::string_view bytes) {
  leptSetStderrHandler([](const char*) {});  // failures are reported once, by the error that is thrown
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  Image pix = decode(data, bytes.size());
  const int orientation = pixGetInputFormat(pix.get()) == IFF_JFIF_JPEG ? exif_orientation(data, bytes.size()) : 1;
  pix = turn_upright(to_rgb(std::move(pix)), orientation);
  Tensor image(DType::u8, {pixGetHeight(pix.get()), pixGetWidth(pix.get()), 3});
  for_each_sample(pix.get(), [to = image.as<uint8_t>()](uint32_t* word, int byte, int64_t i) {
    to[i] = GET_DATA_BYTE(word, byte);
  });
  return image;
}

std::string encode_png(const View& image) {
  const Tensor rgb = with_channels(image, 3);
  const Image pix = checked(pixCreate(static_cast<int>(rgb.shape[1]), static_cast<int>(rgb.shape[0]), 32));
  for_each_sample(pix.get(), [from = rgb.as<uint8_t>()](uint32_t* word, int byte, int64_t i) {
    SET_DATA_BYTE(word, byte, from[i]);
  });
  uint8_t* data = nullptr;
  size_t size = 0;
  require(pixWriteMemPng(&data, &size, pix.get(), 0) == 0, "cannot encode the image");
  const std::unique_ptr<void, decltype(&lept_free)> owner(data, lept_free);
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

extern "C" const ImageCodec treadle_image_codec{decode_image, encode_png};

}  // namespace treadle::core::vision
