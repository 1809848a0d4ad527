// The layers that prepare images.

#include "import/keras/module/layers/images.h"

#include "import/keras/module/layers/spatial.h"
#include "import/tensorflow/single_op.h"
#include "ops/compose.h"
#include "ops/control_flow.h"

namespace treadle::core::keras {
namespace {

// The helpers here take [N, C, H, W], and sizes that are a height and a width.
Value* size_of_images(Builder& b, Value* x) { return axis_sizes(b, x, 2); }

Ints target_size(const Call& call) {
  const Ints size{call["height"].integer(), call["width"].integer()};
  require(size[0] > 0 && size[1] > 0, "the size {} must be positive", size);
  return size;
}

// For each side, what the other one would make it at the aspect ratio of `size`.
Value* sides_at_ratio(Builder& b, Value* x, const Ints& size) {
  Value* others = gather(b, size_of_images(b, x), b.ints({1, 0}), 0);
  return div(b, mul(b, others, b.ints(size)), b.ints({size[1], size[0]}));
}

Value* largest_at_ratio(Builder& b, Value* x, const Ints& size) {
  return clamp(b, sides_at_ratio(b, x, size), b.integer(1), size_of_images(b, x));
}

Value* centered_start(Builder& b, Value* x, Value* size) { return div(b, sub(b, size_of_images(b, x), size), 2.0); }

Value* crop(Builder& b, Value* x, Value* start, Value* size) {
  return b.op(op::Slice, {x, start, add(b, start, size), b.ints({2, 3})});
}

Value* crop_to_ratio(Builder& b, Value* x, const Ints& size) {
  Value* kept = largest_at_ratio(b, x, size);
  return crop(b, x, centered_start(b, x, kept), kept);
}

// Keras pads both ends alike, so an odd pixel is left off.
Value* pad_to_ratio(Builder& b, Value* x, const Ints& size, double value) {
  Value* missing = b.op(op::Max, {sub(b, sides_at_ratio(b, x, size), size_of_images(b, x)), b.integer(0)});
  Value* side = int_vector(b, {b.ints({0, 0}), div(b, missing, 2.0)});
  return b.op(op::Pad, {x, int_vector(b, {side, side}), scalar_like(b, x, value)});
}

Value* crop_and_resize(Builder& b, Value* x, const Ints& size) {
  return resize_images(b, crop_to_ratio(b, x, size), b.ints(size), "bilinear", false);
}

// An image smaller than the crop is enlarged.
Flows center_crop(const Call& call) {
  const Ints size = target_size(call);
  Value* x = to_channels_first(call, call.x(4));
  Value* fits = call.b.op(op::ReduceMin, {call.b.op(op::LessOrEqual, {call.b.ints(size), size_of_images(call.b, x)})});
  const auto cropped = [&](Builder& b) {
    Value* y = crop(b, x, centered_start(b, x, b.ints(size)), b.ints(size));
    return Values{reshape(b, y, int_vector(b, {axis_sizes(b, x, 0, 2), b.ints(size)}))};
  };
  const auto enlarged = [&](Builder& b) { return Values{crop_and_resize(b, x, size)}; };
  return {{from_channels_first(call, build_if(call.b, fits, cropped, enlarged)[0])}};
}

Flows augmentation(const Call& call) { return {{call.x()}}; }

// What it does outside training has changed twice.
Flows random_crop(const Call& call) {
  if (call.version().at_least(3, 8)) return augmentation(call);
  Builder& b = call.b;
  const Ints size = target_size(call);
  Value* x = to_channels_first(call, call.x(4));
  if (!call.version().at_least(3, 6)) return {{from_channels_first(call, crop_and_resize(b, x, size))}};
  x = crop(b, x, centered_start(b, x, largest_at_ratio(b, x, size)), b.ints(size));
  return {{from_channels_first(call, resize_images(b, x, b.ints(size), "bilinear", false))}};
}

// Stretches each channel of each image over the range, unless it is flat. Keras takes axes 1 and 2 in either format.
Flows auto_contrast(const Call& call) {
  Builder& b = call.b;
  const double low = call["value_range"].at(0).real(0), high = call["value_range"].at(1).real(255);
  Value *x = call.x(4), *least = reduce(b, op::ReduceMin, x, {1, 2}, true);
  Value* span = sub(b, reduce(b, op::ReduceMax, x, {1, 2}, true), least);
  Value* stretched = add(b, mul(b, div(b, sub(b, x, least), span), high - low), low);
  return {{where(b, b.op(op::Equal, {span, scalar_like(b, x, 0)}), x, stretched)}};
}

const LayerRegistration kLayers{
    {{"Resizing"}, [](const Call& call) { return Flows{{resize_as_configured(call, target_size(call))}}; }},
    {{"CenterCrop"}, center_crop},
    {{"RandomCrop"}, random_crop, kRandom},
    {{"AutoContrast"}, auto_contrast},
    // These act only in training.
    {{"AugMix",
      "CutMix",
      "Equalization",
      "MixUp",
      "Mosaic",
      "RandAugment",
      "RandomBrightness",
      "RandomColorDegeneration",
      "RandomColorJitter",
      "RandomContrast",
      "RandomElasticTransform",
      "RandomErasing",
      "RandomFlip",
      "RandomGaussianBlur",
      "RandomGrayscale",
      "RandomHeight",
      "RandomHue",
      "RandomInvert",
      "RandomPerspective",
      "RandomPosterization",
      "RandomRotation",
      "RandomSaturation",
      "RandomSharpness",
      "RandomShear",
      "RandomTranslation",
      "RandomWidth",
      "RandomZoom",
      "Solarization"},
     augmentation,
     kRandom},
};

}  // namespace

Attrs interpolation_attrs(const std::string& method, bool antialias, bool is_legacy) {
  if (method == "nearest") return {{"coordinates", "tf_half_pixel_for_nn"}, {"rounding", "floor"}};
  require(method == "bilinear" || method == "bicubic", "the interpolation '{}' is not supported", method);
  const bool is_cubic = method == "bicubic";
  return {{"mode", is_cubic ? "cubic" : "linear"},
          {"coordinates", is_legacy ? "asymmetric" : "half_pixel"},
          {"cubic_a", -0.5},
          {"antialias", antialias},
          {"exclude_outside", is_cubic || antialias},
          {"phases", is_cubic && !antialias ? 1024 : 0}};
}

Value* resize_images(Builder& b, Value* x, Value* size, const std::string& method, bool antialias) {
  if (method == "nearest" || method == "bilinear" || method == "bicubic")
    return b.op(op::Resize, {x, nullptr, int_vector(b, {axis_sizes(b, x, 0, 2), size})},
                interpolation_attrs(method, antialias, false));
  Value* scale = div(b, cast(b, size, DType::f32), cast(b, size_of_images(b, x), DType::f32));
  x = move_axis(b, x, 1, -1);
  const Values y = method == "area"
                       ? tensorflow::convert_op(b, "ResizeArea", {x, size})
                       : tensorflow::convert_op(b, "ScaleAndTranslate", {x, size, scale, fill_like(b, scale, 0)},
                                                {{"kernel_type", method}, {"antialias", antialias}});
  return move_axis(b, y[0], -1, 1);
}

Value* resize_as_configured(const Call& call, const Ints& size) {
  Builder& b = call.b;
  Value* x = to_channels_first(call, call.x(4));
  if (call["crop_to_aspect_ratio"].flag()) x = crop_to_ratio(b, x, size);
  if (call["pad_to_aspect_ratio"].flag()) x = pad_to_ratio(b, x, size, call["fill_value"].real(0));
  x = resize_images(b, x, b.ints(size), call["interpolation"].text("bilinear"), call["antialias"].flag());
  return from_channels_first(call, x);
}

}  // namespace treadle::core::keras
