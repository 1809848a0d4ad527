#pragma once

#include <functional>
#include <string_view>

#include "base/tensor.h"
#include "treadle/image.h"

// What the modules do for the core, which links none of their libraries. An image is as in treadle/vision.h.
namespace treadle::core::vision {

inline constexpr int64_t kMaxImagePixels = 100'000'000;

// Throws unless it is an image.
View image_view(const treadle::Tensor& image);

struct ImageCodec {
  // RGB, upright and without transparency.
  Tensor (*decode)(std::string_view bytes);
  std::string (*encode_png)(const View& image);
};

struct Geometry {
  // The region, turned upright at the image's own resolution.
  Tensor (*crop)(const View& image, const Corners& region, int width, int height);
  // The smallest rectangle around each blob of a float32 map [height, width] above `level`, with its mean as its score.
  Findings (*find_blobs)(const View& map, double level);
  // On an RGB image, in place.
  void (*draw)(const View& image, const Findings& findings);
};

// Each loads its module on first use.
const ImageCodec& image_codec();
const Geometry& geometry();

using treadle::bounds_of;
using treadle::corners_of;

}  // namespace treadle::core::vision
