#pragma once

#include <allheaders.h>

#include <mutex>

#include "vision/image.h"

namespace treadle::core::vision {

inline constexpr const char* kExpected = "expected a PNG, JPEG, TIFF, BMP, WebP or PDF image";

struct PixDeleter {
  void operator()(PIX* pix) const { pixDestroy(&pix); }
};
using OwnedPix = std::unique_ptr<PIX, PixDeleter>;

inline OwnedPix checked(PIX* pix) {
  require(pix != nullptr, "{}, found one that is damaged, cut off or of a kind that cannot be decoded", kExpected);
  return OwnedPix(pix);
}

inline void check_size(int64_t width, int64_t height) {
  require(width <= kMaxImagePixels / std::max<int64_t>(height, 1), "expected at most {} pixels, found {} by {}",
          kMaxImagePixels, width, height);
}

// Failures are reported once, by the error that is thrown.
inline void silence_leptonica() {
  static std::once_flag once;
  std::call_once(once, [] { leptSetStderrHandler([](const char*) {}); });
}

// As RGB, without transparency.
Tensor tensor_of(OwnedPix pix);

}  // namespace treadle::core::vision
