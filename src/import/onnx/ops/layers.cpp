// MatMul, convolutions and pools.

#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

Values conv_transpose(Builder& b, SourceNode& n) {
  Attrs attrs =
      window_attrs(n).set({"groups", n.integer("group", 1)}).set({"output_padding", n.ints("output_padding")});
  Value* output_size = nullptr;
  if (const Ints sizes = n.ints("output_shape"); !sizes.empty()) {
    // Some exporters put the batch and the channels first.
    output_size = slice(b, b.ints(sizes), 0, 2 - n.in(1)->rank(), kOpenEnd);
    attrs.set({"pads", Ints{}});
  }
  return {b.op("ConvTranspose", {n.in(0), n.in(1), n.optional(2), output_size}, attrs)};
}

// Renumbers offsets into x as if its spatial axes were reversed.
Value* column_major(Builder& b, Value* offsets, Value* x) {
  Value *within = b.integer(0), *plane = b.integer(1);
  for (int axis = x->rank() - 1; axis >= 2; --axis) {
    Value* size = axis_size(b, x, axis);
    within = add(b, mul(b, within, size), b.op("Mod", {offsets, size}));
    offsets = div(b, offsets, size);
    plane = mul(b, plane, size);
  }
  return add(b, mul(b, offsets, plane), within);
}

Values max_pool(Builder& b, SourceNode& n) {
  Value* offsets = n.wants(1) ? b.op("MaxPoolIndices", {n.in(0)}, pool_attrs(n)) : nullptr;
  return {b.op("MaxPool", {n.in(0)}, pool_attrs(n)),
          offsets && n.flag("storage_order") ? column_major(b, offsets, n.in(0)) : offsets};
}

// An attribute with a value for each spatial axis, or `per_axis` of them.
Value* spatial_vector(Builder& b, const SourceNode& n, std::string_view name, int64_t fallback, size_t per_axis = 1) {
  return b.ints(n.has(name) ? n.ints(name) : Ints(n.ints("kernel_shape").size() * per_axis, fallback));
}

Values max_unpool(Builder& b, SourceNode& n) {
  Value* x = n.in(0);
  const Values pads = split_evenly(b, spatial_vector(b, n, "pads", 0, 2), 0, 2);
  Value* sizes = mul(b, sub(b, axis_sizes(b, x, 2), 1.0), spatial_vector(b, n, "strides", 1));
  sizes = sub(b, add(b, sizes, spatial_vector(b, n, "kernel_shape", 1)), add(b, pads[0], pads[1]));
  Value* shape = int_vector(b, {axis_sizes(b, x, 0, 2), sizes});
  const auto flat = [&](Value* value) { return reshape(b, value, Ints{-1}); };
  Value* y = reshape(b, b.op("ScatterElements", {flat(fill(b, shape, x->dtype(), 0)), flat(n.in(1)), flat(x)}), shape);
  return {n.optional(2) ? pad_axes(b, y, fill_like(b, shape, 0), sub(b, n.in(2), shape), nullptr) : y};
}

Value* window_sums(Builder& b, const SourceNode& n, Value* x) {
  Attrs attrs = pool_attrs(n).set({"count_pads", true});
  Value* means = b.op("AveragePool", {x}, attrs);
  if (n.flag("ceil_mode") && attrs.text("padding") == "given") {
    // An average leaves out a window's overhang, so it is filled with zeros first.
    Value *spatial = slice(b, iota(b, rank_of(b, x)), 0, 2, kOpenEnd), *strides = spatial_vector(b, n, "strides", 1);
    Value* padded = pad_axes(b, x, fill_like(b, strides, 0), strides, spatial);
    means = b.op("Slice",
                 {b.op("AveragePool", {padded}, attrs), fill_like(b, strides, 0), axis_sizes(b, means, 2), spatial});
  }
  return mul(b, means, cast(b, b.op("ReduceProd", {b.ints(n.ints("kernel_shape"))}), x->dtype()));
}

Values lp_pool(Builder& b, SourceNode& n) {
  Value* x = b.op("Abs", {widened(b, n.in(0))});
  const auto p = static_cast<double>(n.integer("p", 2));
  Value* powers = b.op("Pow", {x, scalar_like(b, x, p)});
  Value* sums = n.op_type() == "LpPool" ? window_sums(b, n, powers) : global_pool(b, "ReduceSum", powers);
  return {cast(b, b.op("Pow", {sums, scalar_like(b, x, 1 / p)}), n.in(0)->dtype())};
}

constexpr OpEntry kEntries[] = {
    {"AveragePool", [](Builder& b, SourceNode& n) { return Values{average_pool(b, n, n.in(0))}; }},
    {"Conv", [](Builder& b, SourceNode& n) { return Values{convolve(b, n, n.in(0), n.in(1), n.optional(2))}; }},
    {"ConvTranspose", conv_transpose},
    {"Det", same_op},
    {"Einsum", [](Builder& b, SourceNode& n) { return Values{einsum(b, n.text("equation"), n.inputs())}; }},
    {"Gemm", [](Builder& b, SourceNode& n) { return Values{gemm(b, n, n.in(0), n.in(1), n.optional(2))}; }},
    {"GlobalAveragePool", [](Builder& b, SourceNode& n) { return Values{global_pool(b, "ReduceMean", n.in(0))}; }},
    {"GlobalLpPool", lp_pool},
    {"GlobalMaxPool", [](Builder& b, SourceNode& n) { return Values{global_pool(b, "ReduceMax", n.in(0))}; }},
    {"LpPool", lp_pool},
    {"MatMul", same_op},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
};
const OpFamily kFamily("Matmuls, convolutions and pools", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
