// The pages of a TIFF: libtiff lists them, and Leptonica decodes them.
#include <tiffio.h>

#include <cmath>
#include <cstdio>

#include "vision/media.h"
#include "vision/modules/images/pix.h"

namespace treadle::core::vision {
namespace {

struct TiffPage {
  size_t offset = 0;  // 0 if the page is lost
  uint32_t width = 0, height = 0;
  float pixel_aspect = 1;  // height over width
};

// Bytes as libtiff reads a file.
struct Memory {
  static Memory& of(thandle_t handle) { return *static_cast<Memory*>(handle); }

  static tmsize_t read(thandle_t handle, void* to, tmsize_t size) {
    auto& [bytes, at] = of(handle);
    const size_t count = at < bytes.size() ? bytes.copy(static_cast<char*>(to), size, at) : 0;
    at += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    auto& [bytes, at] = of(handle);
    return at = offset + (whence == SEEK_SET ? 0 : whence == SEEK_CUR ? at : bytes.size());
  }

  TIFF* open() {
    const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; };
    const auto size = [](thandle_t handle) -> toff_t { return of(handle).bytes.size(); };
    return TIFFClientOpen("TIFF", "rm", this, read, write, seek, [](thandle_t) { return 0; }, size, nullptr, nullptr);
  }

  std::string_view bytes;
  size_t at = 0;
};

std::vector<TiffPage> list_pages(std::string_view bytes) {
  static std::once_flag once;
  std::call_once(once, [] {
    TIFFSetErrorHandler(nullptr);
    TIFFSetWarningHandler(nullptr);
  });
  Memory memory{bytes};
  const std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff(memory.open(), TIFFClose);
  if (!tiff) return {TiffPage()};
  std::vector<TiffPage> pages;
  while (true) {
    TiffPage page{TIFFCurrentDirOffset(tiff.get())};
    uint32_t kind = 0;
    float across = 0, down = 0;
    TIFFGetField(tiff.get(), TIFFTAG_SUBFILETYPE, &kind);
    TIFFGetField(tiff.get(), TIFFTAG_IMAGEWIDTH, &page.width);
    TIFFGetField(tiff.get(), TIFFTAG_IMAGELENGTH, &page.height);
    TIFFGetField(tiff.get(), TIFFTAG_XRESOLUTION, &across);
    TIFFGetField(tiff.get(), TIFFTAG_YRESOLUTION, &down);
    // A fax's pixels are twice as high as wide, and at its finest half as high.
    if (const float aspect = across / down; aspect > 0.2F && aspect < 5 && std::abs(aspect - 1) > 0.1F)
      page.pixel_aspect = aspect;
    // Thumbnails and masks are no pages.
    if (pages.empty() || (kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0) pages.push_back(page);
    if (TIFFLastDirectory(tiff.get()) != 0) return pages;
    if (TIFFReadDirectory(tiff.get()) == 0) break;
  }
  pages.emplace_back();
  return pages;
}

Tensor decode_page(std::string_view bytes, TiffPage page) {
  check_size(page.width, page.height);
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  OwnedPix pix = checked(page.offset == 0 ? nullptr : pixReadMemFromMultipageTiff(data, bytes.size(), &page.offset));
  if (page.pixel_aspect == 1) return tensor_of(std::move(pix));
  // Leptonica has turned it as its tag says.
  const bool is_turned = pixGetWidth(pix.get()) != static_cast<int64_t>(page.width);
  const float aspect = is_turned ? 1 / page.pixel_aspect : page.pixel_aspect;
  const float across = std::max(1 / aspect, 1.F), down = std::max(aspect, 1.F);
  check_size(std::llround(static_cast<float>(page.width) * across * down), page.height);
  if (pixGetDepth(pix.get()) == 1) pix = checked(pixConvertTo8(pix.get(), 0));
  return tensor_of(checked(pixScaleGeneral(pix.get(), across, down, 0, 0)));
}

Document open_tiff(std::string_view bytes) {
  silence_leptonica();
  const auto pages = std::make_shared<const std::vector<TiffPage>>(list_pages(bytes));
  return {std::ssize(*pages), [bytes, pages](int64_t page) { return decode_page(bytes, (*pages)[page]); }};
}

}  // namespace

extern "C" const OpenDocument treadle_open_tiff = open_tiff;

}  // namespace treadle::core::vision
