#include "lower/lowered.h"

#include "ir/inference.h"
#include "lower/ops.h"

namespace treadle::core::test {
namespace {

using namespace lower;

Attrs window_attrs(const std::array<WindowAxis, 2>& window) {
  const auto& [h, w] = window;
  constexpr const char* kPaddings[] = {"given", "same_upper", "same_lower"};
  Attrs attrs{{"strides", Ints{h.stride, w.stride}},
              {"dilations", Ints{h.dilation, w.dilation}},
              {"padding", kPaddings[static_cast<int>(w.padding)]}};
  if (w.padding == WindowAxis::Padding::given)
    attrs.set({"pads", Ints{h.pad_begin, w.pad_begin, h.pad_end, w.pad_end}});
  return attrs;
}

Value* activate(Builder& b, Value* x, const Activation& f) {
  return b.op(op_name(f.function), {x}, {{"alpha", f.alpha}, {"beta", f.beta}});
}

Value* epilogue(Builder& b, const Node& node, Value* y, const Activation& activation) {
  for (const int input : {kGemmBias, kGemmResidual}) {
    if (node.input(input)) y = add(b, y, node.input(input));
  }
  return activate(b, y, activation);
}

Value* channels_first(Builder& b, Value* x) { return transpose(b, x, {0, 3, 1, 2}); }
Value* channels_last(Builder& b, Value* x) { return transpose(b, x, {0, 2, 3, 1}); }

Value* plain_conv(Builder& b, const Node& node) {
  const FusedConv op = FusedConv::of(node);
  Value* x = op.planar ? node.input(0) : channels_first(b, node.input(0));
  Value* y = b.op("Conv", {x, channels_first(b, node.input(1))}, window_attrs(op.window).set({"groups", op.groups}));
  y = channels_first(b, epilogue(b, node, channels_last(b, y), op.activation));
  const Ints block{op.pool[0], op.pool[1]};
  return channels_last(b, b.op("MaxPool", {y}, {{"size", block}, {"strides", block}}));
}

Value* plain_pool(Builder& b, const Node& node) {
  const FusedPool op = FusedPool::of(node);
  Attrs attrs = window_attrs(op.window);
  attrs.set({"size", Ints{op.window[0].size, op.window[1].size}}).set({"ceil_mode", op.window[1].ceil_mode});
  if (op.average) attrs.set({"count_pads", op.count_pads});
  return channels_last(b, b.op(op.average ? "AveragePool" : "MaxPool", {channels_first(b, node.input(0))}, attrs));
}

Value* plain_step(Builder& b, const Node& node, const Elementwise::Step& step, const Values& done) {
  using Kind = Elementwise::Step::Kind;
  const auto operand = [&](int i) { return done.at(step.operands[i]); };
  switch (step.kind) {
    case Kind::load:
      return step.length ? slice(b, node.input(step.input), -1, step.begin, step.begin + step.length)
                         : node.input(step.input);
    case Kind::constant: return b.scalar(step.dtype, step.value);
    case Kind::unary: return activate(b, operand(0), step.unary);
    case Kind::binary: return b.op(op_name(step.binary), {operand(0), operand(1)});
    case Kind::where: return where(b, operand(0), operand(1), operand(2));
    default: return cast(b, operand(0), step.dtype);
  }
}

Values plain_outputs(Node& node) {
  Builder b(node);
  if (node.is(FusedConv::kOp)) return {plain_conv(b, node)};
  if (node.is(FusedPool::kOp)) return {plain_pool(b, node)};
  if (node.is(Dense::kOp))
    return {epilogue(b, node, b.op("MatMul", {node.input(0), node.input(1)}), Dense::of(node).activation)};
  if (!node.is(Elementwise::kOp)) return {};
  const Elementwise group = Elementwise::of(node);
  Values done, outputs;
  for (const auto& step : group.steps) done.push_back(plain_step(b, node, step, done));
  for (const int step : group.outputs) outputs.push_back(done[step]);
  return outputs;
}

void spell_plainly(Graph& graph) {
  for (Node* node : graph.nodes()) {
    for (int i = 0; i < node->region_count(); ++i) spell_plainly(node->region(i));
    const Values outputs = plain_outputs(*node);
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_EQ(outputs[i]->rank(), node->output(i)->rank());
      graph.replace(node->output(i), outputs[i]);
    }
  }
}

}  // namespace

Counts check_lowering(const std::vector<Tensor>& inputs, const Body& body,
                      const std::function<void(Graph&)>& lowering) {
  const Dim batch = Dim::symbol("N");
  std::vector<Type> types;
  for (const Tensor& input : inputs) {
    Dims dims = to_dims(input.shape);
    if (input.shape[0] == inputs[0].shape[0]) dims[0] = batch;
    types.emplace_back(input.dtype, dims);
  }
  const Model model = make_model(types, body);
  Model lowered = model.clone();
  lowering(*lowered.graph);
  const Counts counts = count_ops(*lowered.graph);
  const std::string text = to_string(*lowered.graph);
  spell_plainly(*lowered.graph);
  lowered.graph->erase_dead();
  infer(*lowered.graph);
  EXPECT_TRUE(are_close(run(lowered, inputs), run(model, inputs), inputs[0].dtype == DType::f32 ? 1e-5 : 2e-2)) << text;
  return counts;
}

Value* conv(Builder& b, Value* x, const Shape& weights, const Attrs& attrs) {
  const auto seed = static_cast<uint64_t>(b.graph().nodes().size());
  Value* w = b.constant(random_tensor(weights, seed, x->dtype()));
  return b.op("Conv", {x, w, b.constant(random_tensor({weights[0]}, seed + 1, x->dtype()))}, attrs);
}

}  // namespace treadle::core::test
