// Ops that read an image between its pixels, or rearrange its patches.

#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

// Upsample, and Resize in opset 10. The nearest element is the one below when growing, and above when shrinking.
Values legacy_resize(Builder& b, SourceNode& n) {
  const Floats listed = n.reals("scales");
  Value* scales = listed.empty() ? n.in(1) : b.constant(Tensor::from_doubles(DType::f32, {std::ssize(listed)}, listed));
  const auto resize = [&](Value* x, Value* factors, std::string_view mode, std::string_view rounding) {
    return b.op("Resize", {x, factors}, {{"mode", mode}, {"coordinates", "asymmetric"}, {"rounding", rounding}});
  };
  if (n.choice("mode", {"nearest", "linear", "bilinear"}) != 0) return {resize(n.in(0), scales, "linear", "floor")};
  Value* one = scalar_like(b, scales, 1);
  Value* shrinks = b.op("ReduceMax", {less(b, scales, one)});
  Value* grown = resize(n.in(0), clamp(b, scales, one, nullptr), "nearest", "floor");
  if (shrinks->constant() && shrinks->constant()->get_int(0) == 0) return {grown};
  return {resize(grown, clamp(b, scales, nullptr, one), "nearest", "ceil")};
}

Attrs resize_attrs(const SourceNode& n) {
  return {{"mode", n.text("mode", "nearest")},
          {"coordinates", n.text("coordinate_transformation_mode", "half_pixel")},
          {"rounding", n.text("nearest_mode", "round_prefer_floor")},
          {"cubic_a", n.real("cubic_coeff_a", -0.75)},
          {"exclude_outside", n.flag("exclude_outside")},
          {"antialias", n.flag("antialias")},
          {"extrapolation", n.real("extrapolation_value", 0)}};
}

Values resize(Builder& b, SourceNode& n) {
  if (n.opset() < 11) return legacy_resize(b, n);
  const Attrs attrs = resize_attrs(n);
  const auto given = [&](int input) { return is_empty(n.optional(input)) ? nullptr : n.in(input); };
  Value *x = n.in(0), *axes = n.ints("axes").empty() ? nullptr : b.ints(n.ints("axes"));
  Value *sizes = given(3), *scales = sizes ? nullptr : given(2), *roi = nullptr;
  const auto for_every_axis = [&](Value* values, double fallback) {
    return spread(b, cast(b, values, DType::f32), axes, fill(b, int_vector(b, {rank_of(b, x)}), DType::f32, fallback));
  };
  if (given(1) && attrs.text("coordinates") == "tf_crop_and_resize") {
    const Values corners = split_evenly(b, n.in(1), 0, 2);
    roi = concat(b, {for_every_axis(corners[0], 0), for_every_axis(corners[1], 1)}, 0);
  }
  if (const int policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
      sizes && policy != 0) {
    Value* old_sizes = cast(b, axes ? gather(b, shape_of(b, x), axes, 0) : shape_of(b, x), DType::f32);
    Value* scale = b.op(policy == 1 ? "ReduceMin" : "ReduceMax", {div(b, cast(b, sizes, DType::f32), old_sizes)});
    scales = expand(b, scale, shape_of(b, sizes));
    sizes = cast(b, add(b, mul(b, old_sizes, scale), 0.5), DType::i64);
  }
  return {b.op(
      "Resize",
      {x, scales ? for_every_axis(scales, 1) : nullptr, sizes ? spread(b, sizes, axes, shape_of(b, x)) : nullptr, roi},
      attrs)};
}

int vector_size(const Value* vector) {
  const std::optional<Shape> shape = vector->type.fixed_shape();
  require(shape && shape->rank() == 1 && shape->count() <= kMaxRank,
          "a vector of sizes must have a short, fixed length, but is {}", vector->type);
  return static_cast<int>(shape->count());
}

Value* row_major_strides(Builder& b, Value* sizes) {
  return b.op("CumProd", {sizes, b.integer(0)}, {{"exclusive", true}, {"reverse", true}});
}

// int64 [count, rank]: the coordinates of every element of a tensor of these sizes, in row-major order.
Value* lattice(Builder& b, Value* sizes) {
  Value* offsets = unsqueeze(b, iota(b, b.op("ReduceProd", {sizes})), {1});
  return b.op("Mod", {div(b, offsets, row_major_strides(b, sizes)), sizes});
}

// From pixels to the range [-1, 1] that a grid uses, with x first.
Value* to_grid(Builder& b, Value* points, Value* sizes, bool align_corners) {
  Value* extent = cast(b, sizes, points->dtype());
  Value* doubled = mul(b, points, 2.0);
  Value* scaled = align_corners ? div(b, doubled, clamp(b, sub(b, extent, 1.0), scalar_like(b, extent, 1), nullptr))
                                : div(b, add(b, doubled, 1.0), extent);
  return reverse(b, sub(b, scaled, 1.0), -1);
}

Values affine_grid(Builder& b, SourceNode& n) {
  Value *theta = widened(b, n.in(0)), *sizes = slice(b, n.in(1), 0, 2, kOpenEnd);
  Value* points = to_grid(b, cast(b, lattice(b, sizes), theta->dtype()), sizes, n.flag("align_corners"));
  points = b.op("Pad", {points, b.ints({0, 0, 0, 1}), scalar_like(b, points, 1)});
  Value* grid = b.op("MatMul", {points, transpose(b, theta, {0, 2, 1})});
  return {cast(b, split_axis(b, grid, 1, {sizes}), n.in(0)->dtype())};
}

Values grid_sample(Builder& b, SourceNode& n) {
  constexpr std::string_view kModes[] = {"linear", "linear", "nearest", "cubic", "cubic"};
  const int mode = n.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  return {b.op("GridSample", n.inputs(),
               {{"mode", kModes[mode]},
                {"padding", n.text("padding_mode", "zeros")},
                {"align_corners", n.flag("align_corners")}})};
}

Values roi_align(Builder& b, SourceNode& n) {
  const bool half_pixel =
      n.opset() >= 16 && n.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  return {b.op("RoiAlign", {n.in(0), mul(b, widened(b, n.in(1)), n.real("spatial_scale", 1)), n.in(2)},
               {{"size", Ints{n.integer("output_height", 1), n.integer("output_width", 1)}},
                {"samples", n.integer("sampling_ratio", 0)},
                {"max", n.choice("mode", {"avg", "max"}) == 1},
                {"half_pixel", half_pixel}})};
}

// A sliding window's attributes, as vectors over the spatial axes.
struct Patches {
  Patches(Builder& b, const SourceNode& n, Value* size) : size(size) {
    const auto vector = [&](std::string_view name, int64_t fallback, size_t count) {
      return b.ints(n.has(name) ? n.ints(name) : Ints(count, fallback));
    };
    const size_t rank = vector_size(size);
    strides = vector("strides", 1, rank);
    dilations = vector("dilations", 1, rank);
    pads = split_evenly(b, vector("pads", 0, 2 * rank), 0, 2);
  }

  // int64 [taps, places, rank]: where in the padded image each tap of the window lies, at each of its places.
  Value* coordinates(Builder& b, Value* places) const {
    return add(b, unsqueeze(b, mul(b, lattice(b, size), dilations), {1}), mul(b, lattice(b, places), strides));
  }

  Value *size, *strides, *dilations;
  Values pads;  // before and after
};

Values col2im(Builder& b, SourceNode& n) {
  const Patches patches(b, n, n.in(2));
  Value* padded = add(b, n.in(1), add(b, patches.pads[0], patches.pads[1]));
  Value* slack = sub(b, padded, add(b, mul(b, sub(b, patches.size, 1.0), patches.dilations), 1.0));
  Value* coordinates = patches.coordinates(b, add(b, div(b, slack, patches.strides), 1.0));
  Value* offsets =
      merge_axes(b, reduce(b, "ReduceSum", mul(b, coordinates, row_major_strides(b, padded)), {2}, false), 0);
  Value* columns = merge_axes(b, split_axis(b, n.in(0), 1, {b.integer(-1), b.op("ReduceProd", {patches.size})}), 2);
  Value* zeros =
      fill(b, int_vector(b, {axis_sizes(b, columns, 0, 2), b.op("ReduceProd", {padded})}), columns->dtype(), 0);
  Value* sums = b.op("ScatterElements", {zeros, expand(b, offsets, shape_of(b, columns)), columns},
                     {{"axis", 2}, {"reduction", "add"}});
  Value* spatial = add(b, iota(b, axis_size(b, padded, 0)), 2.0);
  return {
      b.op("Slice", {split_axis(b, sums, 2, {padded}), patches.pads[0], add(b, patches.pads[0], n.in(1)), spatial})};
}

// Samples every tap at its displaced position, which leaves a pointwise convolution.
Values deform_conv(Builder& b, SourceNode& n) {
  Value *x = n.in(0), *weights = n.in(1), *offsets = widened(b, n.in(2));
  const Patches patches(b, n, axis_sizes(b, weights, 2));
  const int64_t rank = vector_size(patches.size);
  Value *groups = b.integer(n.integer("offset_group", 1)), *taps = b.op("ReduceProd", {patches.size});
  Value *places = axis_sizes(b, offsets, 2), *place_count = b.op("ReduceProd", {places}),
        *rows = mul(b, axis_size(b, x, 0), groups);
  Value* ones = b.ints(Ints(std::max<int64_t>(rank - 1, 0), 1));

  Value* shifts =
      transpose(b, reshape(b, offsets, int_vector(b, {rows, taps, b.integer(rank), place_count})), {0, 1, 3, 2});
  Value* points = add(b, shifts, cast(b, sub(b, patches.coordinates(b, places), patches.pads[0]), shifts->dtype()));
  Value* grid =
      split_axis(b, merge_axes(b, to_grid(b, points, axis_sizes(b, x, 2), false), 1), 1, {b.integer(-1), ones});
  Value* samples = b.op("GridSample", {merge_axes(b, split_axis(b, x, 1, {groups, b.integer(-1)}), 0), grid});
  if (n.optional(4))
    samples = mul(b, samples, reshape(b, n.in(4), int_vector(b, {rows, b.integer(1), axis_size(b, samples, 2), ones})));

  Value* columns = reshape(b, samples, int_vector(b, {axis_size(b, x, 0), mul(b, axis_size(b, x, 1), taps), places}));
  Value* pointwise = reshape(b, weights, int_vector(b, {axis_size(b, weights, 0), b.ints({-1, 1}), ones}));
  return {b.op("Conv", {columns, pointwise, n.optional(3)}, {{"groups", n.integer("group", 1)}})};
}

constexpr OpEntry kEntries[] = {
    {"AffineGrid", affine_grid}, {"Col2Im", col2im},
    {"DeformConv", deform_conv}, {"GridSample", grid_sample},
    {"Resize", resize},          {"RoiAlign", roi_align},
    {"Upsample", legacy_resize}, {"com.microsoft.GridSample", grid_sample},
};
const OpFamily kFamily("Resampling", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
