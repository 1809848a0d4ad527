#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

enum Input : uint8_t { kImages, kBoxes, kImageIndices, kSize };

void infer_crop(Inference& inference) {
  require(inference.dtype(kImages) == DType::f32, "the images must be float32, not {}", inference.dtype(kImages));
  inference.require_same_dtype(kImages, kBoxes);
  inference.require_integer(kImageIndices);
  inference.require_integer(kSize);
  const Dims images = inference.dims(kImages, 4), boxes = inference.dims(kBoxes, 2);
  inference.require_equal(boxes[1], 4, "a box has {} coordinates; expected 4", boxes[1]);
  const Dim count =
      inference.unify(boxes[0], inference.dims(kImageIndices, 1)[0], "the numbers of boxes and of indices");
  const Dims size = inference.sizes(kSize).value_or(fresh_dims(2));
  require(size.size() == 2, "the size is {}; expected a height and a width", size);
  for (const Dim& side : size) inference.require_at_least(side, 1, "the size {} must be positive", size);
  inference.set(Type(DType::f32, {count, size[0], size[1], images[3]}));
}

// Where one row or column of a crop lies in the image.
struct Sample {
  bool is_inside = false;
  int64_t low = 0, high = 0;
  double fraction = 0;
};

// In float32, as TensorFlow has it: rounding decides whether a sample on the border is inside.
std::vector<Sample> samples_of(float begin, float end, int64_t count, int64_t size, bool is_nearest) {
  const auto last = static_cast<float>(size - 1);
  const float step = count > 1 ? (end - begin) * last / static_cast<float>(count - 1) : 0;
  const float first = count > 1 ? begin * last : 0.5F * (begin + end) * last;
  std::vector<Sample> samples(count);
  for (int64_t i = 0; i < count; ++i) {
    const float place = first + static_cast<float>(i) * step;
    if (!(place >= 0 && place <= last)) continue;
    const int64_t low = std::min(static_cast<int64_t>(is_nearest ? std::round(place) : place), size - 1);
    const double fraction = is_nearest ? 0 : place - static_cast<double>(low);
    samples[i] = {true, low, fraction > 0 ? std::min(low + 1, size - 1) : low, fraction};
  }
  return samples;
}

void crop(Operands& operands) {
  const Shape &from = operands.in(kImages).shape, &to = operands.out().shape;
  const bool is_nearest = operands.attrs().flag("nearest");
  const auto extrapolation = static_cast<float>(operands.attrs().real("extrapolation"));
  const int64_t channels = from[3];
  float* out = operands.out().as<float>();
  for (int64_t n = 0; n < to[0]; ++n) {
    const int64_t index = operands.in(kImageIndices).get_int(n);
    require(index >= 0 && index < from[0], "box {} is of image {}, but there are {}", n, index, from[0]);
    const float* image = operands.in(kImages).as<float>() + index * from.count(1, 4);
    const float* box = operands.in(kBoxes).as<float>() + 4 * n;
    const std::vector<Sample> columns = samples_of(box[1], box[3], to[2], from[2], is_nearest);
    for (const Sample& y : samples_of(box[0], box[2], to[1], from[1], is_nearest)) {
      for (const Sample& x : columns) {
        const auto along_row = [&](int64_t row, int64_t channel) {
          const float* line = image + row * from[2] * channels + channel;
          return line[x.low * channels] * (1 - x.fraction) + line[x.high * channels] * x.fraction;
        };
        for (int64_t c = 0; c < channels; ++c) {
          *out++ = y.is_inside && x.is_inside
                       ? static_cast<float>(along_row(y.low, c) * (1 - y.fraction) + along_row(y.high, c) * y.fraction)
                       : extrapolation;
        }
      }
    }
  }
}

void map_crop_axes(AxisMapping& mapping) {
  mapping.pass(kImages, 3, 3);
  for (const int input : {kBoxes, kImageIndices}) mapping.pass(input, 0, 0);
}

const OpRegistration kOps{
    // CropAndResize(images [N, H, W, C], boxes [B, 4], image indices [B], size [2]) -> [B, height, width, C].
    // A box is (top, left, bottom, right), with 0 and 1 at the centres of the first and last pixels, and its corners
    // are the crop's. Samples are bilinear or nearest, and `extrapolation` outside the image.
    OpDef{.name = "CropAndResize",
          .min_inputs = 4,
          .max_inputs = 4,
          .attrs = {{"nearest", false}, {"extrapolation", 0.0}},
          .size_inputs = input_mask(kSize),
          .infer = infer_crop,
          .reference = crop,
          .map_axes = map_crop_axes},
};

}  // namespace
}  // namespace treadle::core
