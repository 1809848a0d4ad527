// The float ops that ONNX Runtime's optimisers leave in a saved model. They are taken apart for our own passes.

#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

Value* plus(Builder& b, Value* x, Value* optional) { return optional ? add(b, x, optional) : x; }

Value* activated(Builder& b, const SourceNode& n, Value* x, Floats& alphas, Floats& betas) {
  if (n.text("activation", "").empty()) return x;
  const Activation activation = named_activation(n.text("activation"), alphas, betas);
  return b.op(op_name(activation.function), {x}, {{"alpha", activation.alpha}, {"beta", activation.beta}});
}

Values fused_conv(Builder& b, SourceNode& n) {
  Floats parameters = n.reals("activation_params");
  return {
      activated(b, n, plus(b, convolve(b, n, n.in(0), n.in(1), n.optional(2)), n.optional(3)), parameters, parameters)};
}

Values fused_gemm(Builder& b, SourceNode& n) {
  const auto parameter = [&](std::string_view name) { return n.has(name) ? Floats{n.real(name)} : Floats{}; };
  Floats alphas = parameter("activation_alpha"), betas = parameter("activation_beta");
  return {activated(b, n, gemm(b, n, n.in(0), n.in(1), n.optional(2)), alphas, betas)};
}

Values fused_matmul(Builder& b, SourceNode& n) {
  const auto operand = [&](Value* x, std::string_view batch_last, std::string_view transposed) {
    if (n.flag(batch_last)) x = move_axis(b, x, 0, -2);
    return n.flag(transposed) && x->rank() > 1 ? swap_axes(b, x, -1, -2) : x;
  };
  return {mul(b, b.op("MatMul", {operand(n.in(0), "transBatchA", "transA"), operand(n.in(1), "transBatchB", "transB")}),
              n.real("alpha", 1))};
}

Values biased_gelu(Builder& b, SourceNode& n) {
  return {b.op(n.op_type() == "FastGelu" ? "GeluTanh" : "Gelu", {plus(b, n.in(0), n.optional(1))})};
}

Values quick_gelu(Builder& b, SourceNode& n) {
  return {b.op("Swish", {n.in(0)}, {{"alpha", n.real("alpha", 1.702F)}})};
}

template <bool kRms>
Values skip_layer_norm(Builder& b, SourceNode& n) {
  Value* sum = add(b, plus(b, n.in(0), n.optional(kRms ? 3 : 4)), n.in(1));
  const Attrs attrs{{"epsilon", n.real("epsilon", 1e-12F)}, {"rms", kRms}};
  return {layer_norm(b, sum, n.in(2), kRms ? nullptr : n.optional(3), attrs), nullptr, nullptr, sum};
}

Values embed_layer_norm(Builder& b, SourceNode& n) {
  Value *ids = n.in(0), *mask = n.optional(7);
  Value* positions = n.optional(8) ? n.in(8) : iota(b, axis_size(b, ids, 1));
  Value* sum = add(b, gather(b, n.in(2), ids, 0), gather(b, n.in(3), positions, 0));
  if (n.optional(1)) sum = add(b, sum, gather(b, n.in(4), n.in(1), 0));
  Value* lengths =
      mask ? reduce(b, "ReduceSum", cast(b, equals(b, mask, scalar_like(b, mask, 1)), DType::i32), {1}, false)
           : fill(b, axis_sizes(b, ids, 0, 1), DType::i32, 0);
  return {layer_norm(b, sum, n.in(5), n.in(6), {{"epsilon", n.real("epsilon", 1e-12F)}}), lengths, sum};
}

constexpr OpEntry kEntries[] = {
    {"com.microsoft.BiasGelu", biased_gelu},
    {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
    {"com.microsoft.FastGelu", biased_gelu},
    {"com.microsoft.FusedConv", fused_conv},
    {"com.microsoft.FusedGemm", fused_gemm},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.Gelu", biased_gelu},
    {"com.microsoft.QuickGelu", quick_gelu},
    {"com.microsoft.SkipLayerNormalization", skip_layer_norm<false>, "Not the mean and variance outputs"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm<true>, "Not the mean and variance outputs"},
};
const OpFamily kFamily("ONNX Runtime's fused ops", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
