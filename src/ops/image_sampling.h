#pragma once

#include <array>

#include "ir/builder.h"

// An image pipeline's preprocessing, as one op for any number of images and regions. Its table holds offsets, so it is
// not registered, and no file can name it.
namespace treadle::core {

// NV12 is a plane of luma and then one of Cb and Cr in turn at half the size, in the limited range of video.
enum class PixelFormat : int32_t { grey, rgb, nv12_bt601, nv12_bt709 };

// The RGB of one pixel of a dense image.
std::array<uint8_t, 3> pixel_at(const uint8_t* image, PixelFormat format, int64_t width, int64_t height, int64_t x,
                                int64_t y);
inline uint8_t grey_of(const uint8_t* rgb) { return (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000; }

// One input of a model: a crop of an image, scaled and placed.
struct ImageWindow {
  int64_t source, target;  // in the pixels and in the output
  PixelFormat format;
  int32_t image_width, image_height;
  // Pixel (x, y) of the crop is the image's at origin + x * along + y * down, counted from its first pixel's centre.
  int32_t is_warped, crop_width, crop_height;
  float origin[2], along[2], down[2];
  int32_t width, height, left, top, scaled_width, scaled_height;
};

// SampleImages(pixels uint8 [bytes], windows uint8 [N, sizeof(ImageWindow)], an empty [0, count]) gives [count]. What
// no window covers is undefined.
struct ImageSampling {
  static constexpr OpHandle kOp{"SampleImages"};

  std::string axes = "chw";  // of one input, in order; a grey one may have no c
  int64_t channels = 3;
  bool is_bgr = false;
  bool is_cubic = false;  // or else linear; both are antialiased
  bool rounds = false;    // to bytes after each direction, and with no taps beyond the edge, as Pillow does
  double fill = 0;
  Floats mean{0, 0, 0}, scale{1, 1, 1};  // by the input's channel
  DType dtype = DType::f32;

  static ImageSampling of(const Attrs& attrs);
  Value* add(Builder& b, const Values& inputs) const;
};

}  // namespace treadle::core
