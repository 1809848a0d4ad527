// Moves Quantize up the graph, so that data is moved and pooled as bytes.
#include "lower/decompose.h"
#include "lower/quantized.h"
#include "lower/rewrite.h"
#include "ops/compose.h"

namespace treadle::core::lower {
namespace {

bool comes_from_bytes(const Value* value) {
  const Node* node = value->producer();
  while (node && (node->op().has(kView) || node->is(op::Transpose))) node = node->input(0)->producer();
  return node && (node->is(op::Dequantize) || QuantizedGemm::is(*node));
}

// Rounding keeps order, so it commutes with a maximum. Floats transpose faster than bytes, unless they must be made.
bool lets_quantize_pass(const Node& node, bool is_ordered) {
  if (node.is(FusedPool::kOp)) return is_ordered && !FusedPool::of(node).average;
  if (node.is_any({op::Transpose, op::Slice})) return comes_from_bytes(node.input(0));
  return node.op().has(kView) || node.is(op::Concat);
}

void hoist_quantize(Node& node) {
  const auto levels = node.is(op::Quantize) ? Quantization::of(node) : std::nullopt;
  const Node* source = levels ? node.input(kQuantizeX)->producer() : nullptr;
  if (!source) return;
  if (source->is(op::Dequantize) && Quantization::of(*source) == levels)
    return replace_node(node, source->input(kQuantizeX));
  // The codes of fp8 are not in the order of their values.
  if (!source->output()->only_user() || !lets_quantize_pass(*source, !levels->fp8)) return;
  Builder b(node);
  Values inputs = source->inputs();
  std::vector<Node*> hoisted;
  for (Value*& input : std::span(inputs).first(source->is(op::Concat) ? inputs.size() : 1)) {
    input =
        b.op(op::Quantize, {input, scalar_like(b, input, levels->scale), b.scalar(levels->dtype, levels->zero_point)},
             node.attrs);
    hoisted.push_back(input->producer());
  }
  replace_node(node, b.copy(*source, inputs).output());
  for (Node* each : hoisted) hoist_quantize(*each);
}

}  // namespace

void fuse_quantized(Graph& graph) {
  if (!has_op(graph, op::Quantize) && !has_op(graph, QuantizedGemm::kConv) && !has_op(graph, QuantizedGemm::kDense))
    return;
  rewrite_nodes(graph, hoist_quantize);
  rewrite_nodes(graph, fuse_quantized_epilogue);
}

}  // namespace treadle::core::lower
