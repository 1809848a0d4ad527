#pragma once

// SampleImages, with a thread to an output pixel; blockIdx.x picks the window. Defines: Y; CHANNELS; BGR, CUBIC and
// ROUNDS, as the op has them; INDEX(c, h, w), an element's place in a window's output.
#include "cuda/device/types.cuh"

namespace treadle::core::cuda {

// As ImageWindow.
struct SampledWindow {
  enum Format : int32_t { kGrey, kRgb, kNv12Bt601, kNv12Bt709 };

  int64_t source, target;
  Format format;
  int32_t image_width, image_height, is_warped, crop_width, crop_height;
  float origin[2], along[2], down[2];
  int32_t width, height, left, top, scaled_width, scaled_height;
};

struct ImageSamplingArgs {
  const uint8_t* pixels;
  const SampledWindow* windows;
  void* y;
  float fill, mean[3], scale[3];
};

#ifdef __CUDACC_RTC__

template <int N>
struct Levels {
  float at[N];
};
using Rgb = Levels<3>;
using Pixel = Levels<CHANNELS>;

__forceinline__ float to_level(float value) { return fminf(fmaxf(floorf(value + 0.5F), 0), 255); }

__forceinline__ Rgb image_pixel(const uint8_t* image, const SampledWindow& window, int x, int y) {
  x = min(max(x, 0), window.image_width - 1);
  y = min(max(y, 0), window.image_height - 1);
  const int index = y * window.image_width + x;
  if (window.format == SampledWindow::kRgb)
    return {{1.F * image[3 * index], 1.F * image[3 * index + 1], 1.F * image[3 * index + 2]}};
  const float first = image[index];
  if (window.format == SampledWindow::kGrey) return {{first, first, first}};
  const bool is_bt601 = window.format == SampledWindow::kNv12Bt601;
  const float red_share = is_bt601 ? 0.299F : 0.2126F, blue_share = is_bt601 ? 0.114F : 0.0722F;
  const float per_green = is_bt601 ? 1 / 0.587F : 1 / 0.7152F;
  const uint8_t* chroma = image + (window.image_height + y / 2) * window.image_width + x / 2 * 2;
  const float luma = (first - 16) * (255.F / 219);
  const float blue = luma + (chroma[0] - 128) * (255.F / 112) * (1 - blue_share);
  const float red = luma + (chroma[1] - 128) * (255.F / 112) * (1 - red_share);
  return {{to_level(red), to_level((luma - red_share * red - blue_share * blue) * per_green), to_level(blue)}};
}

__forceinline__ Rgb warped_pixel(const uint8_t* image, const SampledWindow& window, int x, int y) {
  const auto coordinate = [&](int axis, int size) {
    return fminf(fmaxf(window.origin[axis] + x * window.along[axis] + y * window.down[axis], 0), size - 1);
  };
  const float u = coordinate(0, window.image_width), v = coordinate(1, window.image_height);
  const int left = static_cast<int>(u), top = static_cast<int>(v);
  Rgb mixed = {};
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const float weight = (corner % 2 ? u - left : 1 - (u - left)) * (corner / 2 ? v - top : 1 - (v - top));
    const Rgb rgb = image_pixel(image, window, left + corner % 2, top + corner / 2);
#pragma unroll
    for (int c = 0; c < 3; ++c) mixed.at[c] += weight * rgb.at[c];
  }
  return {{to_level(mixed.at[0]), to_level(mixed.at[1]), to_level(mixed.at[2])}};
}

__forceinline__ Pixel crop_pixel(const uint8_t* image, const SampledWindow& window, int x, int y) {
  const Rgb rgb = window.is_warped ? warped_pixel(image, window, x, y) : image_pixel(image, window, x, y);
#if CHANNELS == 1
  return {{static_cast<float>(static_cast<int>(299 * rgb.at[0] + 587 * rgb.at[1] + 114 * rgb.at[2] + 500) / 1000)}};
#else
  return rgb;
#endif
}

// Along one axis of the crop: the mean of read(tap) under the filter of one scaled position.
template <class Read>
__forceinline__ Pixel filtered(int position, int size, int scaled, Read read) {
  const double centre = (position + 0.5) * size / scaled - 0.5;
  const int nearest = static_cast<int>(floor(centre));
  const float fraction = static_cast<float>(centre - nearest), shrink = fminf(1.F * scaled / size, 1);
  const int radius = static_cast<int>(ceilf((CUBIC ? 2 : 1) / shrink));
  Pixel sum = {};
  float total = 0;
#pragma unroll 1
  for (int offset = 1 - radius; offset <= radius; ++offset) {
    const float d = fabsf((offset - fraction) * shrink);
    const float cubic = d < 1 ? (1.5F * d - 2.5F) * d * d + 1 : d < 2 ? ((2.5F - 0.5F * d) * d - 4) * d + 2 : 0;
    const float weight = CUBIC ? cubic : fmaxf(1 - d, 0);
    const int tap = min(max(nearest + offset, 0), size - 1);
    if (weight == 0 || (ROUNDS && tap != nearest + offset)) continue;
    const Pixel pixel = read(tap);
    total += weight;
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) sum.at[c] += weight * pixel.at[c];
  }
#pragma unroll
  for (float& value : sum.at) value = ROUNDS ? to_level(value / total) : value / total;
  return sum;
}

extern "C" __global__ void sample_images(const __grid_constant__ ImageSamplingArgs args) {
  begin_kernel();
  const SampledWindow window = args.windows[blockIdx.x];
  const uint8_t* image = args.pixels + window.source;
  const int64_t count = int64_t{window.width} * window.height;
  for (int64_t i = blockIdx.y * blockDim.x + threadIdx.x; i < count; i += gridDim.y * blockDim.x) {
    const int x = static_cast<uint32_t>(i) % window.width, y = static_cast<uint32_t>(i) / window.width;
    const int column = x - window.left, row = y - window.top;
    const bool is_inside = column >= 0 && column < window.scaled_width && row >= 0 && row < window.scaled_height;
    const auto line = [&](int v) {
      return filtered(column, window.crop_width, window.scaled_width,
                      [&](int u) { return crop_pixel(image, window, u, v); });
    };
    const Pixel pixel = is_inside ? filtered(row, window.crop_height, window.scaled_height, line) : Pixel{};
#pragma unroll
    for (int c = 0; c < CHANNELS; ++c) {
      const float value =
          ((is_inside ? pixel.at[BGR ? CHANNELS - 1 - c : c] : args.fill) - args.mean[c]) * args.scale[c];
      static_cast<Y*>(args.y)[window.target + INDEX(c, y, x)] = convert<Y>(kSame<Y, uint8_t> ? to_level(value) : value);
    }
  }
}

#endif

}  // namespace treadle::core::cuda
