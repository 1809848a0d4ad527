#include "calibration/rewrite.h"

#include <algorithm>
#include <set>

#include "calibration/weights.h"
#include "ir/inference.h"
#include "ops/compose.h"
#include "ops/fp8.h"
#include "ops/recurrent.h"

namespace treadle::core::calibration {
namespace {

// Rounding the weights shifts each output channel by their errors times the mean input, which the bias can take back.
void correct_bias(Node& conv, const QuantizedWeights& rounded, const Statistics& seen) {
  if (seen.positions == 0 || (conv.input(2) && !conv.input(2)->constant())) return;
  const Tensor& weights = *conv.input(1)->constant();
  const int64_t filters = weights.shape[0], depth = weights.count() / filters;
  const InputChannels channels(conv);
  Floats bias = conv.input(2) ? conv.input(2)->constant()->doubles() : Floats(filters);
  for (int64_t first = 0; first < weights.count(); first += channels.run) {
    const int64_t filter = first / depth;
    double error = 0;
    for (int64_t i = first; i < first + channels.run; ++i) error += rounded.at(i, filter) - weights.as<float>()[i];
    bias[filter] -= error * seen.sums[channels.of(first)] / static_cast<double>(seen.positions);
  }
  conv.set_input(2, Builder(conv).constant(Tensor::from_doubles(DType::f32, {filters}, bias)));
}

void quantize_table(Node& node, bool fp8) {
  Builder b(node);
  const QuantizedWeights table(*node.input(0)->constant(), 0, 1, fp8);
  const auto rows = [&](const Tensor& tensor) { return gather(b, b.constant(tensor), node.input(1), 0); };
  Value* found =
      b.op(op::Dequantize, {rows(table.values), rows(table.scales), b.scalar(table.values.dtype, 0)}, {{"fp8", fp8}});
  node.graph().replace(node.output(), found);
}

void quantize_weights(const Layer& layer, const Choice& choice) {
  Node& node = *layer.node;
  if (layer.kind == Layer::Kind::table) return quantize_table(node, choice.fp8);
  Builder b(node);
  if (layer.kind == Layer::Kind::recurrence) {
    for (const int input : {kRecurrentW, kRecurrentR})
      node.set_input(input, QuantizedWeights(*node.input(input)->constant(), 0, 2, choice.fp8).dequantize(b, true));
    return;
  }
  const int axis = node.is(op::Conv) ? 0 : 1;
  const QuantizedWeights rounded(*node.input(1)->constant(), axis, axis + 1, choice.fp8);
  if (node.is(op::Conv) && choice.seen) correct_bias(node, rounded, *choice.seen);
  node.set_input(1, rounded.dequantize(b));
}

// A convolution's input that is also a residual stays in bytes for that too, if no other node needs it in floats.
void share_with_residuals(Value* x, Value* rounded) {
  std::vector<Node*> others(x->users().begin(), x->users().end());
  std::erase_if(others, [](const Node* user) { return user->is(op::Quantize) || user->op().has(kShapeOnly); });
  if (x->is_result() || !x->producer() ||
      !std::ranges::all_of(others, [](const Node* user) { return user->is(op::Add); }))
    return;
  for (Node* user : others) user->set_input(user->input(0) == x ? 0 : 1, rounded);
}

}  // namespace

Quantization levels_for(const Range& range, bool fp8) {
  if (fp8) return {.scale = std::max(range.magnitude() / kFp8Max, kLeastScale), .fp8 = true};
  Quantization levels = dynamic_quantization(range.least, range.most);
  levels.scale = std::max(levels.scale, kLeastScale);
  return levels;
}

void apply(Draft& draft, const Choices& choices) {
  std::map<Value*, Value*> rounded;
  std::set<Value*> images;
  for (size_t i = 0; i < choices.size(); ++i) {
    const Layer& layer = draft.layers[i];
    if (!choices[i]) continue;
    quantize_weights(layer, *choices[i]);
    if (layer.kind != Layer::Kind::gemm) continue;
    Value* x = layer.input();
    Builder b(*layer.node);
    if (!rounded.contains(x)) rounded[x] = choices[i]->input.dequantize(b, choices[i]->input.quantize(b, x));
    layer.node->set_input(0, rounded[x]);
    if (layer.node->is(op::Conv) && !choices[i]->fp8) images.insert(x);
  }
  for (Value* x : images) share_with_residuals(x, rounded[x]);
  Graph& graph = *draft.model.graph;
  graph.sort();
  graph.erase_dead();
  graph.sweep();
  infer(graph);
}

}  // namespace treadle::core::calibration
