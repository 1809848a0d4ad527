#include "ops/resize.h"

#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ops/axis_mapping.h"
#include "ops/choice.h"
#include "ops/lanes.h"

namespace treadle::core {
namespace {

constexpr std::string_view kModes[] = {"nearest", "linear", "cubic"};
constexpr std::string_view kCoordinates[] = {"half_pixel",        "half_pixel_symmetric", "pytorch_half_pixel",
                                             "align_corners",     "asymmetric",           "tf_half_pixel_for_nn",
                                             "tf_crop_and_resize"};
constexpr std::string_view kRoundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"};

Dim scaled_size(const Dim& input, double scale) {
  // A multiple of a small power of two is exact in float32, so the size is an expression.
  constexpr double kLargestDenominator = 1024;
  for (double denominator = 1; denominator <= kLargestDenominator; denominator *= 2) {
    const double numerator = scale * denominator;
    if (numerator != std::floor(numerator)) continue;
    return floor_div(input * static_cast<int64_t>(numerator), static_cast<int64_t>(denominator));
  }
  if (!input.is_constant()) return Inference::fresh();
  // In float32, where 10 * 0.7 is 7.
  return static_cast<int64_t>(static_cast<float>(input.value()) * static_cast<float>(scale));
}

void check_float_vector(Inference& inference, int input, std::string_view name, int length) {
  if (!inference.has(input)) return;
  require(inference.dtype(input) == DType::f32, "{} must be float32, not {}", name, inference.dtype(input));
  const Dim found = inference.dims(input, 1)[0];
  inference.require_equal(found, length, "{} has {} elements; expected {}", name, found, length);
}

// Empty unless the scales are known.
std::vector<double> constant_scales(const Inference& inference) {
  if (!inference.has(kResizeScales) || !inference.in(kResizeScales).constant) return {};
  std::vector<double> scales = inference.in(kResizeScales).constant.doubles();
  for (const double scale : scales) {
    require(scale > 0 && scale <= kMaxDimension, "a scale is {}; each must be positive and at most {}", scale,
            kMaxDimension);
  }
  return scales;
}

std::optional<int> resized_rank(const Inference& inference) {
  if (inference.in(kResizeX).has_rank()) return inference.in(kResizeX).rank();
  const auto shape = inference.in(inference.has(kResizeSizes) ? kResizeSizes : kResizeScales).fixed_shape();
  if (!shape || shape->rank() != 1 || shape->count() > kMaxRank) return std::nullopt;
  return static_cast<int>(shape->count());
}

void infer_resize(Inference& inference) {
  Resampling::of(inference.attrs());
  const bool has_sizes = inference.has(kResizeSizes);
  require(has_sizes || inference.has(kResizeScales), "either scales or sizes must be given");
  const auto rank = resized_rank(inference);
  if (!rank) return inference.set(Type(inference.dtype(kResizeX)));
  check_float_vector(inference, kResizeScales, "scales", *rank);
  check_float_vector(inference, kResizeRoi, "roi", 2 * *rank);
  if (has_sizes) inference.require_integer(kResizeSizes);
  const auto sizes = has_sizes ? inference.sizes(kResizeSizes) : std::nullopt;
  if (sizes) require(std::ssize(*sizes) == *rank, "sizes is {}; expected {} elements", *sizes, *rank);
  const std::vector<double> scales = constant_scales(inference);

  Dims dims = inference.dims(kResizeX, *rank);
  for (int axis = 0; axis < *rank; ++axis) {
    const Dim input = dims[axis];
    if (!has_sizes) {
      dims[axis] = scales.empty() ? Inference::fresh() : scaled_size(input, scales[axis]);
      continue;
    }
    dims[axis] = sizes ? (*sizes)[axis] : Inference::fresh();
    inference.require_at_least(dims[axis], 0, "the size of axis {} is {}; it cannot be negative", axis, dims[axis]);
    inference.require_at_least(input, min(dims[axis], 1), "axis {} is empty, so it cannot be resized to {}", axis,
                               dims[axis]);
  }
  inference.set(Type(inference.dtype(kResizeX), dims));
}

// A tensor in double precision, between two axes' turns.
Tensor resampled(const Tensor& x, int axis, const ResizeTaps& taps) {
  Shape shape = x.shape;
  shape[axis] = std::ssize(taps.outside);
  Tensor y(DType::f64, shape);
  const Lanes from(x.shape, axis), to(shape, axis);
  for (int64_t lane = 0; lane < to.count; ++lane) {
    const double* source = x.as<double>() + from.offset(lane, 0);
    double* target = y.as<double>() + to.offset(lane, 0);
    for (int64_t i = 0; i < to.size; ++i) {
      for (int64_t t = i * taps.count; t < (i + 1) * taps.count; ++t) {
        target[i * to.stride] += taps.weights[t] * source[taps.indices[t] * from.stride];
      }
    }
  }
  return y;
}

void resize(Operands& operands) {
  const Resampling resampling = Resampling::of(operands.attrs());
  const View& y = operands.out();
  Tensor values = Tensor::copy_of(operands.in(kResizeX)).converted(DType::f64);
  std::vector<ResizeTaps> taps(y.rank());
  for (int axis = 0; axis < y.rank(); ++axis) {
    const ResizeAxis resized = ResizeAxis::of(operands, axis);
    taps[axis].compute(resampling, resized);
    if (!resized.is_identity()) values = resampled(values, axis, taps[axis]);
  }
  Shape index(Ints(y.rank()));
  for (int64_t i = 0; i < values.count(); ++i, advance(index, y.shape)) {
    double value = values.as<double>()[i];
    for (int axis = 0; axis < y.rank(); ++axis) {
      if (taps[axis].outside[index[axis]] != 0) value = resampling.extrapolation;
    }
    y.set(i, is_float(y.dtype) ? value : std::nearbyint(value));
  }
}

// Whether the axis is copied as it is, however long it is.
bool is_left_alone(const Node& node, int axis) {
  const auto holds = [&](int input, int index, double number) {
    const Value* vector = node.input(input);
    return !vector || (vector->constant() && vector->constant()->get(index) == number);
  };
  return node.input(kResizeX)->dims()[axis] == node.output()->dims()[axis] && holds(kResizeScales, axis, 1) &&
         holds(kResizeRoi, axis, 0) && holds(kResizeRoi, node.output()->rank() + axis, 1);
}

void map_resize_axes(AxisMapping& mapping) {
  const Node& node = mapping.node();
  const std::vector<AxisMapping::PerAxisInput> vectors{{kResizeScales, 1}, {kResizeSizes, 1}, {kResizeRoi, 2}};
  for (const auto& [input, runs] : vectors)
    if (node.input(input) && node.input(input)->type.fixed_shape() != Shape{int64_t{runs} * mapping.rank()}) return;
  mapping.per_axis_inputs = vectors;
  mapping.layouts = AxisMapping::Layouts::any;
  for (int axis = 0; axis < mapping.rank(); ++axis)
    mapping.set(kResizeX, axis, {is_left_alone(node, axis) ? AxisFlow::kPassed : AxisFlow::kMixed, axis});
}

const OpRegistration kOps{
    // See ops/resize.h. Integer results are rounded to nearest and saturate.
    OpDef{.name = "Resize",
          .max_inputs = 4,
          .attrs = {{"mode", kModes[0]},
                    {"coordinates", kCoordinates[0]},
                    {"rounding", kRoundings[0]},
                    {"cubic_a", -0.75},
                    {"extrapolation", 0.0},
                    {"exclude_outside", false},
                    {"antialias", false},
                    {"phases", 0}},
          .size_inputs = input_mask(kResizeScales, kResizeSizes, kResizeRoi),
          .infer = infer_resize,
          .reference = resize,
          .map_axes = map_resize_axes},
};

}  // namespace

Resampling Resampling::of(const Attrs& attrs) {
  const int64_t phases = attrs.integer("phases");
  require(phases >= 0, "phases is {}; it cannot be negative", phases);
  return {choice_of<Mode>(attrs, "mode", kModes),
          choice_of<Coordinates>(attrs, "coordinates", kCoordinates),
          choice_of<Rounding>(attrs, "rounding", kRoundings),
          attrs.real("cubic_a"),
          attrs.real("extrapolation"),
          attrs.flag("exclude_outside"),
          attrs.flag("antialias"),
          phases};
}

ResizeAxis ResizeAxis::of(const Operands& operands, int axis) {
  const View& x = operands.in(kResizeX);
  ResizeAxis resized{x.shape[axis], operands.out().shape[axis]};
  if (operands.has(kResizeScales)) resized.scale = operands.in(kResizeScales).get(axis);
  if (operands.has(kResizeRoi) && operands.attrs().text("coordinates") == "tf_crop_and_resize") {
    resized.roi_begin = operands.in(kResizeRoi).get(axis);
    resized.roi_end = operands.in(kResizeRoi).get(x.rank() + axis);
  }
  return resized;
}

}  // namespace treadle::core
