// Resizing and cutting up images, which are [N, H, W, C].

#include <cmath>
#include <numbers>

#include "import/tensorflow/ops/layout.h"

namespace treadle::core::tensorflow {
namespace {

Values target_size(const Call& c) {
  Values size = c.elements(1);
  require(size.size() == 2, "the size has {} elements; expected a height and a width", size.size());
  return size;
}

Value* resize(Call& c, Value* x, const Attrs& attrs) {
  Builder& b = c.b;
  Value* sizes = int_vector(b, {axis_size(b, x, 0), int_vector(b, target_size(c)), axis_size(b, x, 3)});
  return b.op("Resize", {x, nullptr, sizes}, attrs);
}

Value* interpolate(Call& c) {
  const bool is_centered = c.node.flag("half_pixel_centers");
  const std::string_view coordinates = is_centered                    ? "half_pixel"
                                       : c.node.flag("align_corners") ? "align_corners"
                                                                      : "asymmetric";
  Attrs attrs{{"mode", "linear"}, {"coordinates", coordinates}};
  if (c.node.op == "ResizeBicubic") {
    constexpr int kTableSize = 1024;
    attrs.set({"mode", "cubic"}).set({"phases", kTableSize});
    attrs.set({"cubic_a", is_centered ? -0.5 : -0.75}).set({"exclude_outside", is_centered});
  }
  return resize(c, cast(c.b, c.in(0), DType::f32), attrs);
}

// 0, 1, ..., count - 1 as float32.
Value* positions(Builder& b, Value* count) { return cast(b, iota(b, count), DType::f32); }

// Input pixels per output pixel.
Value* step_of(Call& c, Value* from, Value* to) {
  Builder& b = c.b;
  if (c.node.flag("align_corners")) {
    Value* inset = cast(b, b.op("Less", {b.integer(1), to}), DType::i64);
    from = sub(b, from, inset);
    to = sub(b, to, inset);
  }
  return div(b, cast(b, from, DType::f32), cast(b, to, DType::f32));
}

// Whether every pixel is just repeated, a number of times small enough that float32 rounding moves no boundary.
bool repeats_pixels(const Call& c, const Values& size) {
  constexpr int64_t kMostRepeats = 32;
  if (c.node.flag("align_corners") || !c.in(0)->type.has_rank()) return false;
  for (const int axis : {1, 2}) {
    const std::optional<Dims>& to = size[axis - 1]->type.contents;
    bool is_multiple = false;
    for (int64_t k = 1; to && k <= kMostRepeats; ++k) is_multiple |= c.in(0)->type.dim(axis) * k == to->front();
    if (!is_multiple) return false;
  }
  return true;
}

// Which pixel is nearest depends on TensorFlow's rounding in float32, so the same arithmetic finds it here.
Value* nearest(Call& c) {
  Builder& b = c.b;
  const Values size = target_size(c);
  Value* x = c.in(0);
  if (repeats_pixels(c, size))
    return resize(c, x, {{"mode", "nearest"}, {"coordinates", "asymmetric"}, {"rounding", "floor"}});
  for (const int axis : {1, 2}) {
    Value *from = axis_size(b, x, axis), *to = size[axis - 1];
    Value* place = mul(b, add(b, positions(b, to), c.node.flag("half_pixel_centers") ? 0.5 : 0), step_of(c, from, to));
    Value* index = cast(b, add(b, place, c.node.flag("align_corners") ? 0.5 : 0), DType::i64);
    x = gather(b, x, b.op("Min", {index, sub(b, from, 1.0)}), axis);
  }
  return x;
}

// Each of the two axes is multiplied by its matrix [from, to].
Value* resample(Call& c, const std::function<Value*(int axis, Value* from, Value* to)>& weights) {
  Builder& b = c.b;
  const Values size = target_size(c);
  Value* x = transpose(b, cast(b, c.in(0), DType::f32), {0, 3, 2, 1});
  x = b.op("MatMul", {x, weights(0, axis_size(b, c.in(0), 1), size[0])});
  x = b.op("MatMul", {transpose(b, x, {0, 1, 3, 2}), weights(1, axis_size(b, c.in(0), 2), size[1])});
  return transpose(b, x, {0, 2, 3, 1});
}

// A weight is the share of an output pixel that an input pixel covers. The last input pixel goes on for ever.
Value* average_areas(Call& c) {
  Builder& b = c.b;
  return resample(c, [&](int, Value* from, Value* to) {
    Value *step = step_of(c, from, to), *starts = positions(b, from), *targets = positions(b, to);
    Value* ends = concat(b, {slice(b, starts, 0, 1, kOpenEnd), fill(b, b.ints({1}), DType::f32, 1e30)}, 0);
    Value* low = b.op("Max", {unsqueeze(b, starts, {1}), mul(b, targets, step)});
    Value* high = b.op("Min", {unsqueeze(b, ends, {1}), mul(b, add(b, targets, 1.0), step)});
    return div(b, b.op("Relu", {sub(b, high, low)}), step);
  });
}

// With the highest power's coefficient first.
Value* polynomial(Builder& b, Value* x, const Floats& coefficients) {
  Value* sum = scalar_like(b, x, coefficients[0]);
  for (size_t i = 1; i < coefficients.size(); ++i) sum = add(b, mul(b, sum, x), coefficients[i]);
  return sum;
}

// A resampling kernel at distances `x`.
Value* kernel_at(Builder& b, std::string_view kernel, Value* x) {
  Value *zero = scalar_like(b, x, 0), *one = scalar_like(b, x, 1);
  const auto below = [&](double radius, Value* inside, Value* outside) {
    return where(b, b.op("Less", {x, scalar_like(b, x, radius)}), inside, outside);
  };
  const auto cubic = [&](const Floats& near, const Floats& far) {
    return below(1, polynomial(b, x, near), below(2, polynomial(b, x, far), zero));
  };
  if (kernel == "triangle") return below(1, sub(b, one, x), zero);
  if (kernel == "box") return mul(b, add(b, b.op("Sign", {polynomial(b, x, {-1, 0.5})}), 1.0), 0.5);
  if (kernel == "gaussian") return below(1.5, b.op("Exp", {polynomial(b, x, {-2, 0, 0})}), zero);
  if (kernel == "keyscubic") return cubic({1.5, -2.5, 0, 1}, {-0.5, 2.5, -4, 2});
  if (kernel == "mitchellcubic") return cubic({7.0 / 6, -2, 0, 8.0 / 9}, {-7.0 / 18, 2, -10.0 / 3, 16.0 / 9});
  require(kernel == "lanczos1" || kernel == "lanczos3" || kernel == "lanczos5", "there is no kernel '{}'", kernel);
  const double radius = kernel.back() - '0';
  const auto sinc = [&](Value* angle) { return div(b, b.op("Sin", {angle}), angle); };
  Value* angle = mul(b, x, std::numbers::pi);
  return below(1e-3, one, below(radius, mul(b, sinc(angle), sinc(div(b, angle, radius))), zero));
}

// Output pixels whose centres fall outside the input are zero.
Value* scale_and_translate(Call& c) {
  Builder& b = c.b;
  return resample(c, [&](int axis, Value* from, Value* to) {
    Value* step = b.op("Reciprocal", {element(b, c.in(2), 0, axis)});
    Value *zero = scalar_like(b, step, 0), *one = scalar_like(b, step, 1);
    Value* centers = sub(b, mul(b, add(b, positions(b, to), 0.5), step), mul(b, element(b, c.in(3), 0, axis), step));
    Value* distance = b.op("Abs", {sub(b, unsqueeze(b, add(b, positions(b, from), 0.5), {1}), centers)});
    if (c.node.flag("antialias", true)) distance = mul(b, distance, b.op("Reciprocal", {b.op("Max", {step, one})}));
    Value* weights = kernel_at(b, c.node.text("kernel_type", "lanczos3"), distance);
    Value* total = reduce(b, "ReduceSum", weights, {0}, false);
    Value* is_inside = b.op("Equal", {centers, clamp(b, centers, zero, cast(b, from, DType::f32))});
    Value* is_kept = b.op("And", {is_inside, b.op("Less", {zero, b.op("Abs", {total})})});
    return where(b, is_kept, div(b, weights, total), zero);
  });
}

Value* crop_and_resize(Call& c) {
  return c.b.op(
      "CropAndResize", {cast(c.b, c.in(0), DType::f32), c.in(1), c.in(2), c.in(3)},
      {{"nearest", c.node.text("method") == "nearest"}, {"extrapolation", c.node.real("extrapolation_value", 0)}});
}

// Replaces `axis` by two: the windows along it, and the pixels of each. `padding` is what SAME pads with, or null
// for VALID.
Value* windows_along(Builder& b, Value* x, int axis, int64_t size, int64_t stride, int64_t rate, Value* padding) {
  const bool is_same = padding != nullptr;
  for (const int64_t number : {size, stride, rate})
    require(number >= 1 && number <= kMaxDimension, "a window's size, stride or rate is {}", number);
  Value *step = b.integer(stride), *extent = b.integer((size - 1) * rate + 1), *length = axis_size(b, x, axis);
  Value* count = b.op("FloorDiv", {add(b, sub(b, length, is_same ? b.integer(1) : extent), step), step});
  if (is_same) {
    Value* reach = add(b, mul(b, sub(b, count, 1.0), step), extent);
    Value *total = b.op("Max", {sub(b, reach, length), b.integer(0)}), *before = div(b, total, 2.0);
    Values pads(2 * static_cast<size_t>(x->rank()), b.integer(0));
    pads[axis] = before;
    pads[x->rank() + axis] = sub(b, total, before);
    x = b.op("Pad", {x, int_vector(b, pads), padding});
  }
  Value* starts = unsqueeze(b, mul(b, iota(b, count), step), {1});
  return gather(b, x, add(b, starts, mul(b, iota(b, b.integer(size)), b.integer(rate))), axis);
}

// [N, rows of windows, columns of windows, rows, columns, C]
Value* patches_of(Call& c, const Ints& sizes, double padding) {
  const Layout layout(c, 4);
  const Ints strides = layout.spatial(c.node.ints("strides"), "strides");
  const Ints rates = layout.spatial(c.node.ints("rates"), "rates");
  Value *x = c.in(0), *outside = c.node.text("padding") == "SAME" ? scalar_like(c.b, x, padding) : nullptr;
  for (const int i : {1, 0}) x = windows_along(c.b, x, 1 + i, sizes[i], strides[i], rates[i], outside);
  return transpose(c.b, x, {0, 1, 3, 2, 4, 5});
}

Value* extract_patches(Call& c) {
  Value* patches = patches_of(c, Layout(c, 4).spatial(c.node.ints("ksizes"), "ksizes"), 0);
  return merge_axes(c.b, merge_axes(c.b, patches, 3), 3);
}

Value* dilate(Call& c) {
  require(is_float(c.in(0)->dtype()), "expected floats, found {}", c.in(0)->type);
  Value* patches = patches_of(c, {fixed_size(c.in(1), 0), fixed_size(c.in(1), 1)}, -HUGE_VAL);
  return reduce(c.b, "ReduceMax", add(c.b, patches, c.in(1)), {3, 4}, false);
}

Value* adjust_contrast(Call& c) {
  Value* mean = reduce(c.b, "ReduceMean", c.in(0), {-3, -2}, true);
  return add(c.b, mul(c.b, sub(c.b, c.in(0), mean), cast(c.b, c.in(1), mean->dtype())), mean);
}

const ConverterRegistration kConverters{
    {"ResizeBilinear ResizeBicubic", interpolate},
    {"ResizeNearestNeighbor", nearest},
    {"ResizeArea", average_areas},
    {"ScaleAndTranslate", scale_and_translate},
    {"CropAndResize", crop_and_resize},
    {"ExtractImagePatches", extract_patches},
    {"Dilation2D", dilate},
    {"AdjustContrastv2", adjust_contrast},
};

}  // namespace
}  // namespace treadle::core::tensorflow
