#include "ops/image_sampling.h"

#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ops/resize.h"

namespace treadle::core {
namespace {

double to_level(double value) { return std::clamp(std::floor(value + 0.5), 0.0, 255.0); }

std::array<uint8_t, 3> crop_pixel(const uint8_t* image, const ImageWindow& w, int64_t x, int64_t y) {
  const auto at = [&](double column, double row) {
    return pixel_at(image, w.format, w.image_width, w.image_height,
                    static_cast<int64_t>(std::clamp(column, 0.0, w.image_width - 1.0)),
                    static_cast<int64_t>(std::clamp(row, 0.0, w.image_height - 1.0)));
  };
  const auto across = static_cast<double>(x), down = static_cast<double>(y);
  if (w.is_warped == 0) return at(across, down);
  const double u = w.origin[0] + across * w.along[0] + down * w.down[0];
  const double v = w.origin[1] + across * w.along[1] + down * w.down[1];
  const double left = std::floor(u), top = std::floor(v);
  const std::array corners{at(left, top), at(left + 1, top), at(left, top + 1), at(left + 1, top + 1)};
  std::array<uint8_t, 3> pixel{};
  for (size_t c = 0; c < pixel.size(); ++c) {
    const auto line = [&](size_t first) { return std::lerp(corners[first][c], corners[first + 1][c], u - left); };
    pixel[c] = static_cast<uint8_t>(to_level(std::lerp(line(0), line(2), v - top)));
  }
  return pixel;
}

// Scales the rows of a matrix, and transposes it.
Floats scale_rows(const Floats& matrix, int64_t length, int64_t scaled, const ImageSampling& how) {
  ResizeTaps taps;
  taps.compute({.mode = how.is_cubic ? Resampling::Mode::cubic : Resampling::Mode::linear,
                .cubic_a = -0.5,
                .exclude_outside = how.rounds,
                .antialias = true},
               {length, scaled});
  const int64_t rows = std::ssize(matrix) / length;
  Floats result(rows * scaled);
  for (int64_t i = 0; i < rows * scaled; ++i) {
    for (int64_t tap = i / rows * taps.count; tap < (i / rows + 1) * taps.count; ++tap)
      result[i] += taps.weights[tap] * matrix[i % rows * length + taps.indices[tap]];
    if (how.rounds) result[i] = to_level(result[i]);
  }
  return result;
}

void sample_channel(const uint8_t* image, const ImageWindow& w, const ImageSampling& how, int64_t channel,
                    const View& out) {
  Floats plane(int64_t{w.crop_width} * w.crop_height);
  for (int64_t i = 0; i < std::ssize(plane); ++i) {
    const std::array<uint8_t, 3> rgb = crop_pixel(image, w, i % w.crop_width, i / w.crop_width);
    plane[i] = how.channels == 1 ? grey_of(rgb.data()) : rgb[how.is_bgr ? 2 - channel : channel];
  }
  plane = scale_rows(scale_rows(plane, w.crop_width, w.scaled_width, how), w.crop_height, w.scaled_height, how);
  for (int64_t i = 0; i < int64_t{w.width} * w.height; ++i) {
    const int64_t x = i % w.width, y = i / w.width, column = x - w.left, row = y - w.top;
    const bool is_inside = column >= 0 && column < w.scaled_width && row >= 0 && row < w.scaled_height;
    const double value =
        ((is_inside ? plane[row * w.scaled_width + column] : how.fill) - how.mean[channel]) * how.scale[channel];
    int64_t index = 0;
    for (const char axis : how.axes)
      index = axis == 'c' ? index * how.channels + channel : axis == 'h' ? index * w.height + y : index * w.width + x;
    out.set(w.target + index, is_float(out.dtype) ? value : to_level(value));
  }
}

void sample_images(Operands& operands) {
  const ImageSampling how = ImageSampling::of(operands.attrs());
  for (const ImageWindow& window : std::span(operands.in(1).as<ImageWindow>(), operands.in(1).shape[0])) {
    for (int64_t channel = 0; channel < how.channels; ++channel)
      sample_channel(operands.in(0).as<uint8_t>() + window.source, window, how, channel, operands.out());
  }
}

Attrs attrs_of(const ImageSampling& how) {
  return {{"axes", how.axes},      {"channels", how.channels}, {"bgr", how.is_bgr},
          {"cubic", how.is_cubic}, {"rounds", how.rounds},     {"fill", how.fill},
          {"mean", how.mean},      {"scale", how.scale},       {"to", how.dtype}};
}

}  // namespace

std::array<uint8_t, 3> pixel_at(const uint8_t* image, PixelFormat format, int64_t width, int64_t height, int64_t x,
                                int64_t y) {
  const int64_t index = y * width + x;
  if (format == PixelFormat::grey) return {image[index], image[index], image[index]};
  if (format == PixelFormat::rgb) return {image[3 * index], image[3 * index + 1], image[3 * index + 2]};
  // The shares of red and of blue in luma.
  const auto [red_share, blue_share] =
      format == PixelFormat::nv12_bt601 ? std::pair(0.299, 0.114) : std::pair(0.2126, 0.0722);
  const uint8_t* chroma = image + (height + y / 2) * width + x / 2 * 2;
  const double luma = (image[index] - 16) * 255.0 / 219;
  const double blue = luma + (chroma[0] - 128) * 255.0 / 112 * (1 - blue_share);
  const double red = luma + (chroma[1] - 128) * 255.0 / 112 * (1 - red_share);
  const double green = (luma - red_share * red - blue_share * blue) / (1 - red_share - blue_share);
  const auto byte = [](double value) { return static_cast<uint8_t>(std::clamp(value + 0.5, 0.0, 255.0)); };
  return {byte(red), byte(green), byte(blue)};
}

ImageSampling ImageSampling::of(const Attrs& attrs) {
  return {attrs.text("axes"),  attrs.integer("channels"), attrs.flag("bgr"),
          attrs.flag("cubic"), attrs.flag("rounds"),      attrs.real("fill"),
          attrs.reals("mean"), attrs.reals("scale"),      attrs.dtype("to")};
}

Value* ImageSampling::add(Builder& b, const Values& inputs) const {
  static const OpDef op{.name = kOp,
                        .min_inputs = 3,
                        .max_inputs = 3,
                        .attrs = attrs_of({}),
                        .infer = [](Inference& in) { in.set(Type(in.attrs().dtype("to"), {in.in(2).dim(1)})); },
                        .reference = sample_images};
  return b.node(op, inputs, attrs_of(*this)).output();
}

}  // namespace treadle::core
