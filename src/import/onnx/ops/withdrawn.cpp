// Experimental ops that ONNX has since removed. Models converted from Core ML and early PyTorch still hold them.

#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

Values image_scaler(Builder& b, SourceNode& n) {
  Value* y = mul(b, n.in(0), n.real("scale", 1));
  const Floats bias = n.reals("bias");
  if (bias.empty()) return {y};
  return {add(b, y, along_axis(b, b.constant(Tensor::from_doubles(y->dtype(), {std::ssize(bias)}, bias)), y, 1))};
}

// The border is left, top, right, bottom; `scale`, if given, is the height and width to keep.
Values crop(Builder& b, SourceNode& n) {
  Value *border = b.ints(n.ints("border")), *starts = gather(b, border, b.ints({1, 0}), 0);
  Value* ends = n.has("scale") ? add(b, starts, b.ints(n.ints("scale")))
                               : sub(b, axis_sizes(b, n.in(0), 2), gather(b, border, b.ints({3, 2}), 0));
  return {b.op("Slice", {n.in(0), starts, ends, b.ints({2, 3})})};
}

Values constant_fill(Builder& b, SourceNode& n) {
  Value* shape = !n.optional(0) ? b.ints(n.ints("shape")) : n.flag("input_as_shape") ? n.in(0) : shape_of(b, n.in(0));
  return {fill(b, int_vector(b, {shape, b.ints(n.ints("extra_shape"))}), element_type(n.integer("dtype", 1)).dtype,
               n.real("value", 0))};
}

Values parametric_softplus(Builder& b, SourceNode& n) {
  return {mul(b, b.op("Softplus", {mul(b, n.in(0), n.real("beta"))}), n.real("alpha"))};
}

Values scaled_tanh(Builder& b, SourceNode& n) {
  return {b.op("ScaledTanh", {n.in(0)}, {{"alpha", n.real("alpha")}, {"beta", n.real("beta")}})};
}

constexpr OpEntry kEntries[] = {
    {"Affine",
     [](Builder& b, SourceNode& n) { return Values{add(b, mul(b, n.in(0), n.real("alpha", 1)), n.real("beta", 0))}; }},
    {"ConstantFill", constant_fill},
    {"Crop", crop},
    {"DynamicSlice",
     [](Builder& b, SourceNode& n) { return Values{b.op("Slice", {n.in(0), n.in(1), n.in(2), n.optional(3)})}; }},
    {"ImageScaler", image_scaler},
    {"ParametricSoftplus", parametric_softplus},
    {"ScaledTanh", scaled_tanh},
};
const OpFamily kFamily("Withdrawn from the standard", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
