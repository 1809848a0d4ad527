// The ops that ONNX Runtime's quantiser writes. Each dequantises, runs the float op, and quantises again.

#include "import/onnx/ops/quantize.h"

namespace treadle::core::onnx {
namespace {

// An operand is followed by its scale and its zero point.
Value* operand(Builder& b, const SourceNode& n, int first) {
  return dequantize(b, n.in(first), as_scalar(b, n.in(first + 1)), as_scalar(b, n.optional(first + 2)));
}

Values result(Builder& b, const SourceNode& n, Value* y, int scale) {
  return {quantize(b, y, as_scalar(b, n.in(scale)), as_scalar(b, n.optional(scale + 1)), n.in(0)->dtype())};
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
  Value* weights = centered(b, n.in(3), per_axis(b, n.optional(5), n.in(3), n.flag("transB") ? 0 : 1), DType::f32);
  // The bias is in the units of the sums, so alpha scales it too.
  Value* bias = n.optional(6) ? mul(b, cast(b, n.in(6), DType::f32), n.real("alpha", 1)) : nullptr;
  Value* y =
      mul(b, gemm(b, n, centered(b, n.in(0), n.optional(2), DType::f32), weights, bias), mul(b, n.in(1), n.in(4)));
  return n.optional(7) ? result(b, n, y, 7) : Values{y};
}

Values product_with_bias(Builder& b, Value* x, Value* weights, Value* bias) {
  Value* y = b.op("MatMul", {x, cast(b, weights, x->dtype())});
  return {bias ? add(b, y, bias) : y};
}

Values dynamic_matmul(Builder& b, SourceNode& n) {
  const Values x = quantize_dynamically(b, n.in(0));
  return product_with_bias(b, dequantize(b, x[0], x[1], x[2]), dequantize(b, n.in(1), n.in(2), n.optional(3)),
                           n.optional(4));
}

Values matmul_to_float(Builder& b, SourceNode& n) {
  Value* x = cast(b, dequantize(b, n.in(0), n.in(2), n.optional(4)), n.in(2)->dtype());
  return product_with_bias(b, x, dequantize(b, n.in(1), n.in(3), n.optional(5)), n.optional(6));
}

// [rows, values]: each byte holds 8 / bits of them, the first in its low bits.
Value* unpacked(Builder& b, Value* bytes, int64_t rows, int64_t bits) {
  Ints shifts;
  for (int64_t shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  Value* shifted = b.op("ShiftRight", {reshape(b, bytes, Ints{rows, -1, 1}), cast(b, b.ints(shifts), DType::u8)});
  return merge_axes(b, b.op("And", {shifted, b.scalar(DType::u8, (1 << bits) - 1)}), 1);
}

Values matmul_n_bits(Builder& b, SourceNode& n) {
  const int64_t bits = n.integer("bits", 4), columns = n.integer("N");
  require(bits == 2 || bits == 4 || bits == 8, "bits is {}, but must be 2, 4 or 8", bits);
  require(!n.optional(4), "group indices are not supported");
  Value* blocks = reshape(b, unpacked(b, n.in(1), columns, bits), Ints{columns, -1, n.integer("block_size")});
  Value* zero_points = n.optional(3) ? n.in(3) : b.scalar(DType::f32, 1 << (bits - 1));
  if (zero_points->dtype() == DType::u8)
    zero_points = slice_between(b, unpacked(b, zero_points, columns, bits), 1, b.integer(0), axis_size(b, blocks, 1));
  const auto per_block = [&](Value* x) { return x->rank() == 0 ? x : reshape(b, x, Ints{columns, -1, 1}); };
  Value* weights = slice(b, merge_axes(b, dequantize(b, blocks, per_block(n.in(2)), per_block(zero_points)), 1), 1, 0,
                         n.integer("K"));
  return product_with_bias(b, n.in(0), transpose(b, weights, {1, 0}), n.optional(5));
}

constexpr OpEntry kEntries[] = {
    {"com.microsoft.DequantizeLinear", dequantize_linear},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
    {"com.microsoft.MatMulNBits", matmul_n_bits, "No group indices; the weights are widened when the model is built"},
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
