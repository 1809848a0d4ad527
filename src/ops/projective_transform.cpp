#include <algorithm>
#include <cmath>

#include "ir/operands.h"
#include "ops/choice.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

enum Input : uint8_t { kImages, kTransforms, kSize, kFill, kInputCount };
enum class Outside : uint8_t { constant, nearest, reflect, wrap };
constexpr std::string_view kOutsides[] = {"constant", "nearest", "reflect", "wrap"};
constexpr int64_t kCoefficients = 8;

void infer_transform(Inference& in) {
  choice_of<Outside>(in.attrs(), "outside", kOutsides);
  require(in.dtype(kTransforms) == DType::f32, "the transforms must be float32, not {}", in.dtype(kTransforms));
  in.require_integer(kSize);
  in.dims(kFill, 0);
  const Dims images = in.dims(kImages, 4), transforms = in.dims(kTransforms, 2);
  in.require_equal(transforms[1], kCoefficients, "a transform has {} numbers; expected 8", transforms[1]);
  in.require_equal(in.broadcast({images[0]}, {transforms[0]})[0], images[0],
                   "there must be one transform, or one for each image");
  const Dims size = in.sizes(kSize).value_or(fresh_dims(2));
  require(size.size() == 2, "the size is {}; expected a height and a width", size);
  for (const Dim& side : size) in.require_at_least(side, 1, "the size {} must be positive", size);
  in.set({in.dtype(kImages), {images[0], size[0], size[1], images[3]}});
}

// Where a position outside an axis is read. TensorFlow's wrap counts its turns by size - 1.
float brought_inside(float position, float size, Outside outside) {
  if (outside == Outside::constant) return position;
  if (size <= 1) return 0;
  const bool is_before = position<0, is_after = position> size - 1;
  if (outside == Outside::reflect && (is_before || is_after)) {
    position -= 2 * size * std::trunc(position / (2 * size));
    if (is_before) position = position < -size ? position + 2 * size : -position - 1;
    if (is_after && position >= size) position = 2 * size - position - 1;
  } else if (outside == Outside::wrap && (is_before || is_after)) {
    position -= size * (std::trunc(position / (size - 1)) - (is_before ? 1.0F : 0.0F));
  }
  return std::clamp(position, 0.0F, size - 1);
}

// Positions are float32, as in TensorFlow: their rounding decides which pixel is nearest.
void transform(Operands& op) {
  const View &x = op.in(kImages), &y = op.out();
  const auto outside = choice_of<Outside>(op.attrs(), "outside", kOutsides);
  const bool is_nearest = op.attrs().flag("nearest");
  const auto height = static_cast<float>(x.shape[1]), width = static_cast<float>(x.shape[2]);
  const double fill = op.in(kFill).get(0);
  const int64_t channels = x.shape[3];
  for (int64_t pixel = 0; pixel < y.shape.count(0, 3); ++pixel) {
    const int64_t image = pixel / y.shape.count(1, 3), to_row = pixel / y.shape[2] % y.shape[1];
    const auto u = static_cast<float>(pixel % y.shape[2]), v = static_cast<float>(to_row);
    const float* t = op.in(kTransforms).as<float>() + image % op.in(kTransforms).shape[0] * kCoefficients;
    const float projection = t[6] * u + t[7] * v + 1;
    const float column = brought_inside((t[0] * u + t[1] * v + t[2]) / projection, width, outside);
    const float row = brought_inside((t[3] * u + t[4] * v + t[5]) / projection, height, outside);
    const float top = std::floor(row), left = std::floor(column);
    for (int64_t c = 0; c < channels; ++c) {
      const auto read = [&](float i, float j) {
        if (!(i >= 0 && i < height && j >= 0 && j < width)) return fill;
        return load(
            x, ((image * x.shape[1] + static_cast<int64_t>(i)) * x.shape[2] + static_cast<int64_t>(j)) * channels + c);
      };
      const auto along_row = [&](float i) {
        return std::lerp(read(i, left), read(i, left + 1), double{column - left});
      };
      const double value = projection == 0 ? fill
                           : is_nearest    ? read(std::round(row), std::round(column))
                                           : std::lerp(along_row(top), along_row(top + 1), double{row - top});
      store(y, pixel * channels + c, value);
    }
  }
}

const OpRegistration kOps{
    // ProjectiveTransform(images [N, H, W, C], transforms [N or 1, 8], size [2], fill){nearest, outside}: with the
    // transform (a, b, c, d, e, f, g, h), the output at column x and row y is the input at column (a x + b y + c) / k
    // and row (d x + e y + f) / k, where k = g x + h y + 1. Samples are bilinear or nearest.
    {.name = "ProjectiveTransform",
     .min_inputs = kInputCount,
     .max_inputs = kInputCount,
     .attrs = {{"nearest", false}, {"outside", kOutsides[0]}},
     .size_inputs = input_mask(kSize),
     .infer = infer_transform,
     .reference = transform},
};

}  // namespace
}  // namespace treadle::core
