// FusedConv, Dense, their quantised forms and FusedPool. Only lowering makes them, from nodes that their own rules have
// accepted, but sizes are checked again here, since these nodes are all that is left to check them when inputs are
// bound.
#include "ir/inference.h"
#include "lower/joined_inputs.h"
#include "lower/quantized.h"

namespace treadle::core::lower {
namespace {

using Window = std::array<WindowAxis, 2>;

// Per axis: size, stride, dilation, the two pads, the kind of padding and ceil_mode.
Ints encode(const Window& window) {
  Ints numbers;
  for (const WindowAxis& a : window) {
    numbers.insert(numbers.end(), {a.size, a.stride, a.dilation, a.pad_begin, a.pad_end,
                                   static_cast<int64_t>(a.padding), static_cast<int64_t>(a.ceil_mode)});
  }
  return numbers;
}

Window decode_window(const Attrs& attrs) {
  const int64_t* n = attrs.ints("window").data();
  Window window;
  for (WindowAxis& axis : window) {
    axis = {n[0], n[1], n[2], n[3], n[4], static_cast<WindowAxis::Padding>(n[5]), n[6] != 0};
    n += 7;
  }
  return window;
}

Attrs with_epilogue(Attrs attrs, const Activation& activation, DType dtype) {
  attrs.set({"activation", static_cast<int>(activation.function)}).set({"to", dtype});
  return attrs.set({"alpha", activation.alpha}).set({"beta", activation.beta});
}

Activation decode_activation(const Attrs& attrs) {
  return {static_cast<Unary>(attrs.integer("activation")), attrs.real("alpha"), attrs.real("beta")};
}

void check_residual(Inference& in, const Dims& output) {
  if (!in.has(kGemmResidual)) return;
  const Dims residual = in.dims(kGemmResidual, static_cast<int>(output.size()));
  for (size_t axis = 0; axis < output.size(); ++axis) in.unify(output[axis], residual[axis], "the summands' sizes");
}

void infer_conv(Inference& in) {
  const FusedConv conv = FusedConv::of(in.node());
  const std::vector<JoinedPart> parts = joined_parts(in.node());
  const Dims x = parts.empty() ? in.dims(kGemmX, 4) : joined_dims(in, parts), weights = in.dims(kGemmWeights, 4);
  const Dim& channels = x[conv.planar ? 1 : 3];
  const Dim wanted = weights[3] * conv.groups;
  in.require_equal(channels, wanted, "the input has {} channels, but the weights are for {}", channels, wanted);
  Dims output{x[0], 0, 0, weights[0]};
  for (int axis = 0; axis < 2; ++axis) {
    const Dim count = infer_window(in, conv.window[axis], x[axis + (conv.planar ? 2 : 1)], axis + 2);
    const int64_t block = conv.pool[axis];
    output[axis + 1] = block == 1 ? count : infer_window(in, {.size = block, .stride = block}, count, axis + 2);
  }
  check_residual(in, output);
  in.set(Type(conv.dtype, output));
}

void infer_dense(Inference& in) {
  const DType dtype = Dense::of(in.node()).dtype;
  if (!in.in(kGemmX).has_rank()) return in.set(Type(dtype));
  Dims output = in.in(kGemmX).dims();
  Dims weights = in.dims(kGemmWeights, 2);
  if (in.node().is(QuantizedGemm::kDense) && in.attrs().flag("transposed")) std::swap(weights[0], weights[1]);
  require(!output.empty(), "expected a vector or a matrix, found a scalar");
  in.require_equal(output.back(), weights[0], "the input has {} columns, but the weights have {} rows", output.back(),
                   weights[0]);
  output.back() = weights[1];
  check_residual(in, output);
  in.set(Type(dtype, output));
}

void infer_pool(Inference& in) {
  const FusedPool pool = FusedPool::of(in.node());
  Dims dims = in.dims(0, 4);
  for (int axis = 0; axis < 2; ++axis) dims[axis + 1] = infer_window(in, pool.window[axis], dims[axis + 1], axis + 2);
  in.set(Type(in.dtype(0), dims));
}

Attrs attrs_of(const FusedConv& conv) {
  return with_epilogue({{"window", encode(conv.window)},
                        {"groups", conv.groups},
                        {"planar", conv.planar},
                        {"pool", Ints{conv.pool[0], conv.pool[1]}}},
                       conv.activation, conv.dtype);
}

Attrs attrs_of(const Dense& dense) { return with_epilogue({}, dense.activation, dense.dtype); }

Attrs attrs_of(const FusedPool& pool) {
  return {{"window", encode(pool.window)}, {"average", pool.average}, {"count_pads", pool.count_pads}};
}

// Empty for none; or the dtype, the scale, the zero point and whether it is fp8.
Floats encode(const std::optional<Quantization>& levels) {
  if (!levels) return {};
  return {static_cast<double>(levels->dtype), levels->scale, static_cast<double>(levels->zero_point),
          levels->fp8 ? 1.0 : 0.0};
}

std::optional<Quantization> decode_levels(const Floats& n) {
  if (n.empty()) return std::nullopt;
  return Quantization{static_cast<DType>(n[0]), static_cast<float>(n[1]), static_cast<int32_t>(n[2]), n[3] != 0};
}

Attrs attrs_of(const QuantizedGemm& gemm) {
  const Attrs own{{"transposed", gemm.transposed},
                  {"fp8", gemm.fp8},
                  {"x_zero_point", gemm.x_zero_point},
                  {"block", gemm.block},
                  {"bits", gemm.bits},
                  {"rounds", gemm.rounds},
                  {"low", gemm.low},
                  {"high", gemm.high},
                  {"residual", encode(gemm.residual)},
                  {"output", encode(gemm.output)}};
  Attrs attrs =
      attrs_of(FusedConv{gemm.window, gemm.groups, gemm.activation, gemm.output ? gemm.output->dtype : gemm.dtype});
  for (const Attr& attr : own.all()) attrs.set(attr);
  return attrs;
}

}  // namespace

FusedConv FusedConv::of(const Node& node) {
  const Attrs& attrs = node.attrs;
  const Ints& pool = attrs.ints("pool");
  return {decode_window(attrs), attrs.integer("groups"), decode_activation(attrs),
          attrs.dtype("to"),    attrs.flag("planar"),    {pool[0], pool[1]}};
}

Node& FusedConv::add(Builder& builder, const Values& inputs) const {
  static const OpDef op{
      .name = kOp, .min_inputs = 2, .max_inputs = 4, .attrs = attrs_of(FusedConv{}), .infer = infer_conv};
  return builder.node(op, inputs, attrs_of(*this));
}

Dense Dense::of(const Node& node) { return {decode_activation(node.attrs), node.attrs.dtype("to")}; }

Node& Dense::add(Builder& builder, const Values& inputs) const {
  static const OpDef op{
      .name = kOp, .min_inputs = 2, .max_inputs = 4, .attrs = attrs_of(Dense{}), .infer = infer_dense};
  return builder.node(op, inputs, attrs_of(*this));
}

QuantizedGemm QuantizedGemm::of(const Node& node) {
  const Attrs& attrs = node.attrs;
  const FusedConv layer = FusedConv::of(node);
  return {.is_conv = node.is(kConv),
          .window = layer.window,
          .groups = layer.groups,
          .transposed = attrs.flag("transposed"),
          .fp8 = attrs.flag("fp8"),
          .x_zero_point = static_cast<int32_t>(attrs.integer("x_zero_point")),
          .block = attrs.integer("block"),
          .bits = attrs.integer("bits"),
          .rounds = attrs.flag("rounds"),
          .low = attrs.real("low"),
          .high = attrs.real("high"),
          .residual = decode_levels(attrs.reals("residual")),
          .output = decode_levels(attrs.reals("output")),
          .activation = layer.activation,
          .dtype = is_float(layer.dtype) ? layer.dtype : DType::f32};
}

Node& QuantizedGemm::add(Builder& builder, const Values& inputs) const {
  const auto define = [](OpHandle name, void (*infer)(Inference&)) {
    return OpDef{.name = name,
                 .min_inputs = 3,
                 .max_inputs = kQuantizedInputCount,
                 .attrs = attrs_of(QuantizedGemm{}),
                 .infer = infer};
  };
  static const OpDef conv = define(kConv, infer_conv), dense = define(kDense, infer_dense);
  return builder.node(is_conv ? conv : dense, inputs, attrs_of(*this));
}

FusedPool FusedPool::of(const Node& node) {
  return {decode_window(node.attrs), node.attrs.flag("average"), node.attrs.flag("count_pads")};
}

Node& FusedPool::add(Builder& builder, Value* x) const {
  static const OpDef op{.name = kOp, .attrs = attrs_of(FusedPool{}), .infer = infer_pool};
  return builder.node(op, {x}, attrs_of(*this));
}

}  // namespace treadle::core::lower
