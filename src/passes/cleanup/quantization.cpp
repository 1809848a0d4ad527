// Brings every spelling of a quantised layer to one form: a float op between Dequantize and Quantize.
#include "passes/cleanup/quantization.h"

#include <algorithm>
#include <cmath>

#include "ops/compose.h"
#include "ops/quantize.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Integer ops are imported as a Conv or a MatMul of operands that are dequantised with a scale of 1.
const Node* unscaled_gemm(const Value* value, DType dtype) {
  const Node* gemm = value->producer();
  if (!gemm || !gemm->is_any({op::MatMul, op::Conv}) || gemm->input(2) || value->dtype() != dtype) return nullptr;
  for (const Value* operand : {gemm->input(0), gemm->input(1)}) {
    const Node* node = operand->producer(op::Dequantize);
    if (!node || node->attrs.flag("fp8") || scalar_of(node->input(kQuantizeScale)) != 1.0) return nullptr;
  }
  return gemm;
}

const Node* integer_gemm(const Node* cast) {
  const bool is_int32 = cast && cast->is(op::Cast) && cast->output()->dtype() == DType::i32;
  return is_int32 ? unscaled_gemm(cast->input(0), DType::f64) : nullptr;
}

Value* rescaled(Builder& b, const Value* dequantized, Value* scale) {
  const Node& node = *dequantized->producer();
  return dequantize(b, node.input(kQuantizeX), scale, node.input(kQuantizeZeroPoint));
}

Value* with_scales(Builder& b, const Node& gemm, Value* x_scale, Value* weight_scale) {
  return b.copy(gemm, {rescaled(b, gemm.input(0), x_scale), rescaled(b, gemm.input(1), weight_scale)}).output();
}

// Accumulators that become floats at once need not be exact.
bool float_accumulators(Site& at) {
  if (!at.node.is(op::Cast) || at.node.output()->dtype() != DType::f32) return false;
  const Node* gemm = integer_gemm(at.node.input(0)->producer());
  if (!gemm) return false;
  Value* one = at.b.scalar(DType::f32, 1);
  return at.replace(with_scales(at.b, *gemm, one, one));
}

// A constant factor of the GEMM's output, shaped for its weights. Null unless it is one number for each channel.
Value* as_weight_scale(Builder& b, const Node& gemm, Value* factor) {
  const Value *y = gemm.output(), *weights = gemm.input(1);
  if (!factor->constant() || !y->type.has_rank() || !weights->type.has_rank() || weights->rank() < 2) return nullptr;
  const Shape& shape = factor->constant()->shape;
  if (shape.count() == 1) return reshape(b, factor, Ints{});
  const int from_end = gemm.is(op::Conv) ? y->rank() - 1 : 1;
  if (shape.rank() < from_end || shape[shape.rank() - from_end] != shape.count()) return nullptr;
  return along_axis(b, reshape(b, factor, Ints{-1}), gemm.input(1), gemm.is(op::Conv) ? 0 : -1);
}

// Dynamic quantisation multiplies the accumulators by the product of the two operands' scales.
bool scale_operands(Site& at) {
  if (!at.node.is(op::Mul)) return false;
  for (const int side : {0, 1}) {
    Value *accumulators = at.node.input(side), *factor = at.node.input(1 - side);
    const Node* gemm = accumulators->only_user() ? unscaled_gemm(accumulators, DType::f32) : nullptr;
    if (!gemm || !same_shape(accumulators, at.node.output())) continue;
    Value *x_scale = at.b.scalar(DType::f32, 1), *weight_scale = x_scale;
    const auto parts = factor->producer(op::Mul) ? constant_operand(*factor->producer()) : std::nullopt;
    if (parts || factor->constant()) weight_scale = as_weight_scale(at.b, *gemm, parts ? parts->value : factor);
    if (!factor->constant()) x_scale = parts ? parts->other : factor;
    if (!weight_scale || !has_one_element(x_scale) || splat_of(factor) == 1.0) continue;
    return at.replace(with_scales(at.b, *gemm, reshape(at.b, x_scale, Ints{}), weight_scale));
  }
  return false;
}

// Looks rows up in the narrow table, and widens only those.
bool gather_narrow_rows(Site& at) {
  const Node& node = at.node;
  const Node* table = node.is(op::Gather) ? node.input(0)->producer(op::Dequantize) : nullptr;
  if (!table || !same_shape(table->input(kQuantizeX), table->output()) || node.input(1)->constant()) return false;
  const int rank = table->output()->rank();
  if (normalize_axis(node.attrs.integer("axis"), rank) != 0 || node.attrs.integer("batch_dims") != 0) return false;
  if (!std::ranges::all_of(table->inputs(), &Value::constant)) return false;
  Values inputs = table->inputs();
  for (Value*& input : inputs) {
    if (input->rank() < rank) continue;
    const bool has_rows = input->dims()[0] == table->output()->dims()[0];
    input = has_rows ? gather(at.b, input, node.input(1), 0) : squeeze(at.b, input, {0});
  }
  return at.replace(at.b.op(op::Dequantize, inputs, table->attrs));
}

// x + offset, for a whole number that may be 0.
struct Shifted {
  Value* x;
  double offset = 0;
};

Shifted shifted_of(Value* value) {
  const Node* node = value->producer();
  const auto operand = node && node->is_any({op::Add, op::Sub}) ? constant_operand(*node) : std::nullopt;
  const auto number = operand && operand->value->rank() == 0 ? scalar_of(operand->value) : std::nullopt;
  if (!number || std::floor(*number) != *number || (node->is(op::Sub) && operand->index == 0)) return {value};
  return {operand->other, node->is(op::Sub) ? -*number : *number};
}

// Quantize, if the float value is clip(round(x / scale) + zero_point) over the range of int8 or uint8.
Value* as_quantized(Builder& b, const Value* levels) {
  const Node* clip = levels->producer(op::Clip);
  if (!clip || levels->dtype() != DType::f32) return nullptr;
  const double low = clip->attrs.real("alpha"), high = clip->attrs.real("beta");
  const DType dtype = low == 0 ? DType::u8 : DType::i8;
  const Shifted rounded = shifted_of(clip->input(0));
  if (low != lowest_of(dtype) || high != highest_of(dtype) || rounded.offset < low || rounded.offset > high)
    return nullptr;
  const Node* round = rounded.x->producer(op::Round);
  const Node* quotient = round ? round->input(0)->producer(op::Div) : nullptr;
  if (!quotient || !quotient->input(1)->constant()) return nullptr;
  return quantize(b, quotient->input(0), quotient->input(1), b.scalar(dtype, rounded.offset));
}

bool find_quantize(Site& at) {
  if (!at.node.is(op::Cast) || size_of(at.node.output()->dtype()) != 1) return false;
  Value* q = as_quantized(at.b, at.node.input(0));
  return q && q->dtype() == at.node.output()->dtype() && at.replace(q);
}

// (levels - zero_point) * scale, where the levels come from a Quantize, spelled out or not.
bool find_dequantize(Site& at) {
  const auto scale = at.node.is(op::Mul) ? constant_operand(at.node) : std::nullopt;
  if (!scale || at.node.output()->dtype() != DType::f32) return false;
  const Shifted centered = shifted_of(scale->other);
  const Node* cast = centered.x->producer(op::Cast);
  Value* q = cast && cast->input(0)->producer(op::Quantize) ? cast->input(0) : as_quantized(at.b, centered.x);
  if (!q || -centered.offset < lowest_of(q->dtype()) || -centered.offset > highest_of(q->dtype())) return false;
  return at.replace(dequantize(at.b, q, scale->value, scalar_like(at.b, q, -centered.offset)));
}

// Exact int32 results from the fast float32 kernels, in which a sum of up to 256 products of bytes is exact.
bool split_integer_matmul(Site& at) {
  constexpr int64_t kExactDepth = 256, kMostPieces = 128;
  const Node* gemm = integer_gemm(&at.node);
  if (!gemm || !gemm->is(op::MatMul)) return false;
  const Value *left = gemm->input(0), *right = gemm->input(1);
  const auto holds_bytes = [](const Value* operand) { return size_of(operand->producer()->input(0)->dtype()) == 1; };
  if (!holds_bytes(left) || !holds_bytes(right) || !left->type.has_rank() || !right->type.has_rank() ||
      right->rank() < 2)
    return false;
  const Dim depth = right->type.dim(-2);
  if (!depth.is_constant() || depth == 0 || depth.value() > kExactDepth * kMostPieces || left->dims().back() != depth)
    return false;
  Builder& b = at.b;
  Value *x = rescaled(b, left, b.scalar(DType::f32, 1)), *weights = rescaled(b, right, b.scalar(DType::f32, 1));
  Value* total = nullptr;
  for (int64_t first = 0; first < depth.value(); first += kExactDepth) {
    const auto piece = [&](Value* whole, int axis) { return slice(b, whole, axis, first, first + kExactDepth); };
    Value* part = cast(b, b.op(op::MatMul, {piece(x, -1), piece(weights, -2)}), DType::i32);
    total = total ? add(b, total, part) : part;
  }
  return at.replace(total);
}

}  // namespace

Rewrites quantization_rewrites() {
  return {{"float_accumulators", float_accumulators},
          {"scale_operands", scale_operands},
          {"gather_narrow_rows", gather_narrow_rows},
          {"find_quantize", find_quantize},
          {"find_dequantize", find_dequantize}};
}

Rewrites integer_matmul_rewrites() { return {{"split_integer_matmul", split_integer_matmul}}; }

}  // namespace treadle::core::passes
