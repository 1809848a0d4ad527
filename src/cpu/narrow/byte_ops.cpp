#include "cpu/narrow/byte_ops.h"

#include "cpu/narrow/microkernels.h"
#include "ir/inference.h"
#include "lower/decompose.h"
#include "lower/quantized.h"
#include "lower/rewrite.h"
#include "ops/resize.h"

namespace treadle::core::cpu {
namespace {

// The levels of a softmax add up to less than 2 / scale, however many there are, and that must not overflow a sum.
constexpr float kFinestWeights = 0x1p-20F;

Floats encode(const ByteOp& op) {
  Floats numbers;
  for (const Levels& levels : {op.inputs[0], op.inputs[1], op.output})
    numbers.insert(numbers.end(),
                   {static_cast<double>(levels.dtype), levels.scale, static_cast<double>(levels.zero_point)});
  return numbers;
}

// The plain op's rule, as if on floats.
template <const OpHandle& kPlain>
void infer_as_floats(Inference& in) {
  static const OpDef& plain = *find_op(kPlain);
  const ByteOp op = ByteOp::of(in.node());
  std::array<Type, 2> floats;
  std::vector<const Type*> types;
  for (int i = 0; i < in.input_count(); ++i) {
    types.push_back(in.has(i) ? &in.in(i) : nullptr);
    if (i >= 2 || op.inputs[i].is_float()) continue;
    floats[i] = in.in(i).without_value();
    floats[i].dtype = DType::f32;
    types[i] = &floats[i];
  }
  Inference inner(in.node(), types);
  plain.infer(inner);
  in.checks() = inner.checks();
  Type output = inner.outputs()[0].without_value();
  output.dtype = op.output.dtype;
  in.set(output);
}

template <const OpHandle& kName, const OpHandle& kPlain>
Value* add(Builder& b, const ByteOp& op, const Values& inputs, Attrs attrs) {
  static const OpDef definition = [] {
    const OpDef& plain = *find_op(kPlain);
    return OpDef{.name = kName,
                 .min_inputs = plain.min_inputs,
                 .max_inputs = plain.max_inputs,
                 .attrs = Attrs(plain.attrs).set({"levels", encode({})}),
                 .size_inputs = plain.size_inputs,
                 .infer = infer_as_floats<kPlain>};
  }();
  return b.node(definition, inputs, attrs.set({"levels", encode(op)})).output();
}

std::optional<Levels> levels_of(const Node* node) {
  const std::optional<Quantization> levels = node ? Quantization::of(*node) : std::nullopt;
  if (!levels || levels->fp8 || size_of(levels->dtype) != 1) return std::nullopt;
  return Levels{levels->dtype, levels->scale, levels->zero_point};
}

bool moves_data(const Node* node) { return node && (node->op().has(kView) || node->is(op::Transpose)); }

const Node* dequantize_behind(const Value* value) {
  while (moves_data(value->producer())) value = value->producer()->input(0);
  return value->producer(op::Dequantize);
}

// Repeats on the bytes what was done to the floats since that Dequantize.
Value* bytes_of(Builder& b, const Value* value) {
  const Node& node = *value->producer();
  if (node.is(op::Dequantize)) return node.input(kQuantizeX);
  Values inputs = node.inputs();
  inputs[0] = bytes_of(b, inputs[0]);
  return b.copy(node, inputs).output();
}

bool sums_fit(const Value* left) {
  const Dim& depth = left->dims().back();
  if (depth.is_constant() && depth.value() <= lower::QuantizedGemm::kMaxDepth) return true;
  const Node* dequantize = left->producer(op::Dequantize);
  const Node* softmax = dequantize ? dequantize->input(kQuantizeX)->producer(ByteOp::kSoftmax) : nullptr;
  if (!softmax) return false;
  const Levels weights = ByteOp::of(*softmax).output;
  return weights.scale >= kFinestWeights && weights.zero_point == levels_of(dequantize).value().zero_point;
}

void fold_matmul(Node& node) {
  const Value *left = node.input(0), *right = node.input(1);
  const auto first = levels_of(dequantize_behind(left)), second = levels_of(dequantize_behind(right));
  if (!first || !second || !left->type.has_rank() || !right->type.has_rank()) return;
  if (left->rank() < 2 || left->rank() != right->rank() || !sums_fit(left)) return;
  Builder b(node);
  const Values operands{bytes_of(b, left), bytes_of(b, right)};
  lower::replace_node(node, add<ByteOp::kMatMul, op::MatMul>(b, {.inputs = {*first, *second}}, operands, node.attrs));
}

Value* quantized(Builder& b, const Node& source, const Levels& output) {
  Values inputs = source.inputs();
  if (source.is(ByteOp::kMatMul))
    return add<ByteOp::kMatMul, op::MatMul>(b, {ByteOp::of(source).inputs, output}, inputs, source.attrs);
  if (source.is(op::Resize) && Resampling::of(source.attrs).coordinates != Resampling::Coordinates::tf_crop_and_resize)
    return add<ByteOp::kResize, op::Resize>(b, {.output = output}, inputs, source.attrs);
  if (!source.is(op::Softmax) || !inputs[0]->type.has_rank()) return nullptr;
  if (normalize_axis(source.attrs.integer("axis"), inputs[0]->rank()) != inputs[0]->rank() - 1) return nullptr;
  const std::optional<Levels> scores = levels_of(dequantize_behind(inputs[0]));
  if (scores) inputs[0] = bytes_of(b, inputs[0]);
  return add<ByteOp::kSoftmax, op::Softmax>(b, {{scores.value_or(Levels())}, output}, inputs, source.attrs);
}

void fold_quantize(Node& node) {
  const std::optional<Levels> output = levels_of(&node);
  const Value* x = node.input(kQuantizeX);
  if (!output || !x->producer() || !x->only_user() || x->dtype() != DType::f32) return;
  Builder b(node);
  Value* bytes = quantized(b, *x->producer(), *output);
  if (!bytes) return;
  bytes->producer()->add_sources(*x->producer());
  lower::replace_node(node, bytes);
}

}  // namespace

ByteOp ByteOp::of(const Node& node) {
  const Floats& numbers = node.attrs.reals("levels");
  const auto levels = [&](size_t at) {
    return Levels{static_cast<DType>(numbers[at]), static_cast<float>(numbers[at + 1]),
                  static_cast<int32_t>(numbers[at + 2])};
  };
  return {{levels(0), levels(3)}, levels(6)};
}

void fold_conversions(Graph& graph, const Routines& routines) {
  if (!lower::has_op(graph, op::Quantize) && !lower::has_op(graph, op::Dequantize)) return;
  const bool multiplies = find_microkernel(routines, DType::i8) != nullptr;
  lower::rewrite_nodes(graph, [&](Node& node) {
    if (node.is(op::Quantize))
      fold_quantize(node);
    else if (multiplies && node.is(op::MatMul) && node.output()->dtype() == DType::f32)
      fold_matmul(node);
  });
}

}  // namespace treadle::core::cpu
