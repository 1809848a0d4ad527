// The ops that ONNX Runtime's quantiser writes. Each dequantises, runs the float op, and quantises again.

#include "import/onnx/ops/quantize.h"

namespace treadle::core::onnx {
namespace {

// An operand is followed by its scale and its zero point.
Value* operand(Builder& b, const SourceNode& n, int first) {
  return to_float(b, n.in(first), as_scalar(b, n.in(first + 1)), as_scalar(b, n.optional(first + 2)));
}

Values result(Builder& b, const SourceNode& n, Value* y, int scale) {
  Value* zero_point = as_scalar(b, n.optional(scale + 1));
  const ElementType& type = element_type((zero_point ? zero_point : n.in(0))->dtype());
  return {from_real(b, y, cast(b, as_scalar(b, n.in(scale)), y->dtype()), zero_point, type)};
}

template <Binary kFunction>
Values binary(Builder& b, SourceNode& n) {
  return result(b, n, b.op(op_name(kFunction), {operand(b, n, 0), operand(b, n, 3)}), 6);
}

template <Unary kFunction>
Values unary(Builder& b, SourceNode& n) {
  return result(
      b, n,
      b.op(op_name(kFunction), {operand(b, n, 0)}, {{"alpha", n.real("alpha", default_activation(kFunction).alpha)}}),
      3);
}

Values pool(Builder& b, SourceNode& n) {
  const int64_t channels = n.flag("channels_last") ? -1 : 1;
  Value* x = move_axis(b, operand(b, n, 0), channels, 1);
  Value* y = n.op_type() == "QLinearAveragePool" ? average_pool(b, n, x) : global_pool(b, "ReduceMean", x);
  return result(b, n, move_axis(b, y, 1, channels), 3);
}

Values softmax_op(Builder& b, SourceNode& n) {
  return result(b, n, along_softmax_axis(b, n, operand(b, n, 0), n.integer("opset"), softmax), 3);
}

Values concat_op(Builder& b, SourceNode& n) {
  require(n.optional(1) != nullptr, "the output's zero point is missing");
  Values parts;
  for (int first = 2; first < n.input_count(); first += 3) parts.push_back(operand(b, n, first));
  return result(b, n, concat(b, parts, n.integer("axis")), 0);
}

Values gemm_op(Builder& b, SourceNode& n) {
  const int64_t axis = n.flag("transB") ? 0 : 1;
  Value* weights = to_float(b, n.in(3), per_axis(b, n.in(4), n.in(3), axis), per_axis(b, n.optional(5), n.in(3), axis));
  // The bias is in the units of the accumulators, so alpha scales it too.
  Value* bias = nullptr;
  if (n.optional(6)) bias = to_float(b, n.in(6), mul(b, mul(b, n.in(1), n.in(4)), n.real("alpha", 1)), nullptr);
  Value* y = gemm(b, n, operand(b, n, 0), weights, bias);
  return n.optional(7) ? result(b, n, y, 7) : Values{y};
}

Values matmul_with_bias(Builder& b, Value* x, Value* weights, Value* bias) {
  Value* y = b.op("MatMul", {x, cast(b, weights, x->dtype())});
  return {bias ? add(b, y, bias) : y};
}

Values dynamic_matmul(Builder& b, SourceNode& n) {
  const Values x = quantize_dynamically(b, n.in(0));
  return matmul_with_bias(b, to_float(b, x[0], x[1], x[2]), to_float(b, n.in(1), n.in(2), n.optional(3)),
                          n.optional(4));
}

Values matmul_to_float(Builder& b, SourceNode& n) {
  Value* x = cast(b, to_float(b, n.in(0), n.in(2), n.optional(4)), n.in(2)->dtype());
  return matmul_with_bias(b, x, to_float(b, n.in(1), n.in(3), n.optional(5)), n.optional(6));
}

Values matmul_n_bits(Builder& b, SourceNode& n) {
  const int64_t bits = n.integer("bits", 4), columns = n.integer("N");
  require(bits == 2 || bits == 4 || bits == 8, "bits is {}, but must be 2, 4 or 8", bits);
  require(!n.optional(4), "group indices are not supported");
  const auto unpacked = [&](Value* bytes) {
    bytes = reshape(b, bytes, Ints{columns, -1});
    return bits == 8 ? bytes : unpack(b, bytes, bits, false);
  };
  Value* blocks = reshape(b, unpacked(n.in(1)), Ints{columns, -1, n.integer("block_size")});
  const auto per_block = [&](Value* x) { return reshape(b, x, Ints{columns, -1, 1}); };
  Value *scales = per_block(n.in(2)), *given = n.optional(3);
  Value* zero_points = b.scalar(DType::u8, 1 << (bits - 1));
  if (given && given->dtype() == DType::u8)
    zero_points = per_block(slice_between(b, unpacked(given), 1, b.integer(0), axis_size(b, blocks, 1)));
  Value* weights = given && is_float(given->dtype())
                       ? sub(b, dequantize(b, blocks, scales), mul(b, per_block(given), scales))
                       : dequantize(b, blocks, scales, zero_points);
  weights = slice(b, merge_axes(b, weights, 1), 1, 0, n.integer("K"));
  return matmul_with_bias(b, n.in(0), transpose(b, weights, {1, 0}), n.optional(5));
}

Values as_float_op(Builder& b, SourceNode& n, std::string_view name, Values inputs) {
  n.set_inputs(std::move(inputs));
  return find_entry(name)->convert(b, n);
}

Values attention_op(Builder& b, SourceNode& n) {
  Value* x = to_float(b, n.in(0), as_scalar(b, n.in(3)), as_scalar(b, n.optional(6)));
  Value* weights = to_float(b, n.in(1), n.in(4), n.optional(7));
  const DType dtype = n.in(2)->dtype();
  return as_float_op(b, n, "com.microsoft.Attention",
                     {cast(b, x, dtype), cast(b, weights, dtype), n.in(2), n.optional(5), n.optional(8)});
}

// Inputs 2 to 6 are three tables, gamma and beta. Their scales start at input 8, and their zero points at 13.
Values embed_layer_norm_op(Builder& b, SourceNode& n) {
  Values inputs{n.in(0), n.optional(1)};
  for (int i = 2; i <= 6; ++i)
    inputs.push_back(n.optional(i) ? to_float(b, n.in(i), as_scalar(b, n.in(i + 6)), as_scalar(b, n.optional(i + 11)))
                                   : nullptr);
  inputs.push_back(n.optional(7));
  return as_float_op(b, n, "com.microsoft.EmbedLayerNormalization", inputs);
}

constexpr OpEntry kEntries[] = {
    {"com.microsoft.DequantizeLinear", dequantize_linear},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
    {"com.microsoft.MatMulNBits", matmul_n_bits, "No group indices"},
    {"com.microsoft.QAttention", attention_op},
    {"com.microsoft.QEmbedLayerNormalization", embed_layer_norm_op},
    {"com.microsoft.QGemm", gemm_op},
    {"com.microsoft.QLinearAdd", binary<Binary::Add>},
    {"com.microsoft.QLinearAveragePool", pool},
    {"com.microsoft.QLinearConcat", concat_op},
    {"com.microsoft.QLinearGlobalAveragePool", pool},
    {"com.microsoft.QLinearLeakyRelu", unary<Unary::LeakyRelu>},
    {"com.microsoft.QLinearMul", binary<Binary::Mul>},
    {"com.microsoft.QLinearSigmoid", unary<Unary::Sigmoid>},
    {"com.microsoft.QLinearSoftmax", softmax_op},
    {"com.microsoft.QuantizeLinear", quantize_linear},
};
const OpFamily kFamily("ONNX Runtime's quantised ops", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
