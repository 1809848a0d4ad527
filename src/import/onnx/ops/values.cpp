// Ops that make a tensor, pass one on, or change its element type.

#include "import/onnx/ops/quantize.h"

namespace treadle::core::onnx {
namespace {

Values constant(Builder& b, SourceNode& n) {
  if (n.has("value_int")) return {b.integer(n.wide_integer("value_int"))};
  if (n.has("value_ints")) return {b.ints(n.ints("value_ints"))};
  if (n.has("value_float")) return {b.scalar(DType::f32, n.real("value_float"))};
  if (n.has("value_floats")) {
    const Floats values = n.reals("value_floats");
    return {b.constant(Tensor::from_doubles(DType::f32, {std::ssize(values)}, values))};
  }
  require(!n.has("value_string") && !n.has("value_strings"), "string tensors are not supported");
  return {b.constant(n.tensor(n.has("sparse_value") ? "sparse_value" : "value"))};
}

Values constant_of_shape(Builder& b, SourceNode& n) {
  return {expand(b, n.has("value") ? as_scalar(b, b.constant(n.tensor("value"))) : b.scalar(DType::f32, 0), n.in(0))};
}

Values eye_like(Builder& b, SourceNode& n) {
  Value* rows = unsqueeze(b, iota(b, axis_size(b, n.in(0), 0)), {1});
  Value* diagonal = equals(b, add(b, rows, b.integer(n.integer("k", 0))), iota(b, axis_size(b, n.in(0), 1)));
  return {cast(b, diagonal, n.has("dtype") ? element_type(n.integer("dtype")).dtype : n.in(0)->dtype())};
}

Values cast_to(Builder& b, SourceNode& n, const ElementType& type) {
  n.set_output_type(type);
  if (!type.is_narrow()) return {cast(b, n.in(0), type.dtype)};
  if (is_float(type.dtype)) return {round_to(b, n.in(0), type, n.flag("saturate", true))};
  // Like any integer, a narrow one keeps the low bits.
  Value* offset = sub(b, cast(b, n.in(0), DType::i64), type.lowest());
  return {cast(b, add(b, b.op("Mod", {offset, b.integer(int64_t{1} << type.narrow_bits)}), type.lowest()), type.dtype)};
}

Values bit_cast(Builder& b, SourceNode& n) {
  const ElementType& type = element_type(n.integer("to"));
  require(!type.is_narrow() && !n.input_type(0).is_narrow(), "the bits of {} cannot be read as {}",
          n.input_type(0).name, type.name);
  return {b.op("BitCast", {n.in(0)}, {{"to", type.dtype}})};
}

Values dropout(Builder& b, SourceNode& n) {
  const auto is_zero = [](const Value* x) {
    return x && x->constant() && x->constant()->count() == 1 && x->constant()->get(0) == 0;
  };
  require(!n.optional(2) || is_zero(n.in(2)) || is_zero(n.optional(1)),
          "training mode is random\n  export the model for inference");
  return {n.in(0),
          n.wants(1) ? fill(b, shape_of(b, n.in(0)), n.opset() < 10 ? n.in(0)->dtype() : DType::boolean, 1) : nullptr};
}

constexpr OpEntry kEntries[] = {
    {"BitCast", bit_cast, "Not to or from a narrow type"},
    {"Cast", [](Builder& b, SourceNode& n) { return cast_to(b, n, element_type(n.integer("to"))); }},
    {"CastLike", [](Builder& b, SourceNode& n) { return cast_to(b, n, n.input_type(1)); }},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"Dropout", dropout, "Not in training mode"},
    {"EyeLike", eye_like},
    {"Identity", [](Builder&, SourceNode& n) { return Values{n.in(0)}; }},
    {"Range", same_op},
};
const OpFamily kFamily("Constants and types", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
