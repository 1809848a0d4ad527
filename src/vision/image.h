#pragma once

#include <functional>
#include <string_view>

#include "base/tensor.h"
#include "ops/image_sampling.h"
#include "treadle/image.h"

// What the modules do for the core, which links none of their libraries. An image is as in treadle/vision.h.
namespace treadle::core::vision {

inline constexpr int64_t kMaxImagePixels = 100'000'000;

// Throws unless it is an image.
View image_view(const treadle::Tensor& image);

// What a pipeline looks at: an image, or a frame of NV12.
struct Image {
  // Equal for the regions of one image.
  using Key = std::tuple<const void*, int64_t, int64_t, PixelFormat>;

  View pixels;
  PixelFormat format;

  // Throws unless it is one.
  static Image of(const treadle::Tensor& image, std::optional<YuvMatrix> nv12 = {});
  bool is_nv12() const { return pixels.rank() == 2; }
  int64_t width() const { return pixels.shape[1]; }
  int64_t height() const { return is_nv12() ? pixels.shape[0] / 3 * 2 : pixels.shape[0]; }
  Key key() const { return {pixels.data, width(), height(), format}; }
  Tensor to_rgb() const;
};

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
