// The image module: Leptonica decodes and encodes, and libexif says which way is up.
#include <libexif/exif-data.h>

#include "vision/modules/images/pix.h"
#include "vision/preprocess.h"

namespace treadle::core::vision {
namespace {

OwnedPix decode(const uint8_t* data, size_t size) {
  constexpr size_t kMagicBytes = 12;
  int format = IFF_UNKNOWN, width = 0, height = 0;
  if (size >= kMagicBytes) findFileFormatBuffer(data, &format);
  require(format != IFF_UNKNOWN, "{}, found {}", kExpected, size == 0 ? "an empty file" : "a file of another kind");
  pixReadHeaderMem(data, size, &format, &width, &height, nullptr, nullptr, nullptr);
  check_size(width, height);
  return checked(pixReadMem(data, size));
}

// Transparency is drawn on white, unless it surrounds light ink, which would vanish.
OwnedPix flatten(OwnedPix rgba) {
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

// From 1, upright, to 8.
int exif_orientation(const uint8_t* data, size_t size) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(exif_data_new_from_data(data, size),
                                                                   exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  const int orientation =
      entry && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(exif.get())) : 1;
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

OwnedPix turn_upright(OwnedPix pix, int orientation) {
  constexpr int kQuarterTurns[] = {0, 0, 2, 2, 1, 1, 3, 3};
  constexpr bool kThenMirrored[] = {false, true, false, true, true, false, true, false};
  if (kQuarterTurns[orientation - 1] != 0) pix = checked(pixRotateOrth(pix.get(), kQuarterTurns[orientation - 1]));
  return kThenMirrored[orientation - 1] ? checked(pixFlipLR(nullptr, pix.get())) : std::move(pix);
}

Tensor decode_image(std::string_view bytes) {
  silence_leptonica();
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  OwnedPix pix = decode(data, bytes.size());
  const int orientation = pixGetInputFormat(pix.get()) == IFF_JFIF_JPEG ? exif_orientation(data, bytes.size()) : 1;
  return tensor_of(turn_upright(std::move(pix), orientation));
}

std::string encode_png(const View& image) {
  const Tensor rgb = with_channels(image, 3);
  const OwnedPix pix = checked(pixCreate(static_cast<int>(rgb.shape[1]), static_cast<int>(rgb.shape[0]), 32));
  uint32_t* words = pixGetData(pix.get());
  for (int64_t i = 0, pixels = rgb.count() / 3; i < pixels; ++i)
    for (int channel = 0; channel < 3; ++channel) SET_DATA_BYTE(words + i, channel, rgb.as<uint8_t>()[3 * i + channel]);
  uint8_t* data = nullptr;
  size_t size = 0;
  require(pixWriteMemPng(&data, &size, pix.get(), 0) == 0, "cannot encode the image");
  const std::unique_ptr<void, decltype(&lept_free)> owner(data, lept_free);
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace

Tensor tensor_of(OwnedPix pix) {
  if (pixGetColormap(pix.get())) pix = checked(pixRemoveColormap(pix.get(), REMOVE_CMAP_BASED_ON_SRC));
  if (pixGetDepth(pix.get()) == 16) pix = checked(pixConvert16To8(pix.get(), L_MS_BYTE));
  if (pixGetDepth(pix.get()) < 8) pix = checked(pixConvertTo8(pix.get(), 0));
  if (pixGetDepth(pix.get()) != 8)
    pix = flatten(pixGetDepth(pix.get()) == 32 ? std::move(pix) : checked(pixConvertTo32(pix.get())));
  const int64_t width = pixGetWidth(pix.get()), height = pixGetHeight(pix.get());
  const bool is_grey = pixGetDepth(pix.get()) == 8;
  Tensor image(DType::u8, {height, width, 3});
  for (int64_t y = 0; y < height; ++y) {
    const uint32_t* from = pixGetData(pix.get()) + y * pixGetWpl(pix.get());
    uint8_t* to = image.as<uint8_t>() + 3 * y * width;
    for (int64_t x = 0; x < width; ++x)

#pragma GCC unroll 3
      for (int channel = 0; channel < 3; ++channel)
        to[3 * x + channel] = is_grey ? GET_DATA_BYTE(from, x) : GET_DATA_BYTE(from + x, channel);
  }
  return image;
}

extern "C" const ImageCodec treadle_image_codec{decode_image, encode_png};

}  // namespace treadle::core::vision
