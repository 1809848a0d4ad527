#include "passes/detection/evaluate.h"

#include <algorithm>
#include <unordered_map>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/control_flow.h"

namespace treadle::core::passes {
namespace {

class ExampleOperands final : public Operands {
 public:
  ExampleOperands(const Node& node, const Tensors& inputs) : Operands(&node), results(node.output_count()) {
    for (const Tensor& input : inputs) inputs_.push_back(input ? &input : nullptr);
    for (Tensor& result : results) outputs_.push_back(&result);
  }

  const View& allocate(int output, const Shape& shape) override {
    return results[output] = Tensor(node().output(output)->dtype(), shape);
  }
  const List& list(int) const override { no_lists(); }
  List take_list(int) override { no_lists(); }
  void set_list(int, List) override { no_lists(); }

  Tensors results;

 private:
  [[noreturn]] static void no_lists() { fail("an example holds no list"); }
};

std::optional<Tensors> evaluate_branch(const Node& node, const Tensors& inputs) {
  const int branch = inputs[0].get_int(0) != 0 ? 0 : 1;
  if (!branch_error(node, branch).empty()) return std::nullopt;
  const auto first = inputs.begin() + 1 + (branch == 0 ? 0 : node.region(0).param_count());
  return evaluate(node.region(branch), Tensors(first, first + node.region(branch).param_count()));
}

}  // namespace

std::optional<Tensors> evaluate(const Node& node, const Tensors& inputs) try {
  if (node.is(op::If)) return evaluate_branch(node, inputs);
  if (node.is(op::Const)) return Tensors{*node.output()->constant()};
  const OpDef& op = node.op();
  if (!op.reference && !op.has(kView)) return std::nullopt;
  std::vector<Type> types(inputs.size());
  std::vector<const Type*> given;
  for (size_t i = 0; i < inputs.size(); ++i)
    given.push_back(inputs[i] ? &(types[i] = Type::of_constant(inputs[i])) : nullptr);
  const std::vector<Type> outputs = infer_outputs(node, given);
  ExampleOperands operands(node, inputs);
  for (int i = 0; i < node.output_count() && !op.has(kSizesItself); ++i) {
    const std::optional<Shape> shape = outputs[i].fixed_shape();
    if (!shape || outputs[i].is_list) return std::nullopt;
    if (op.has(kView)) return Tensors{inputs[0].reshaped(*shape)};
    operands.allocate(i, *shape);
  }
  if (op.has(kSizesItself) || std::ranges::any_of(operands.results, &Tensor::count)) op.reference(operands);
  return std::move(operands.results);
} catch (const Error&) {
  return std::nullopt;
}

std::optional<Tensors> evaluate(const Graph& graph, const Tensors& arguments) {
  std::unordered_map<const Value*, Tensor> known;
  const auto values_of = [&](const Values& values) {
    Tensors tensors;
    for (const Value* value : values) tensors.push_back(known[value]);
    return tensors;
  };
  for (int i = 0; i < graph.param_count(); ++i) known[graph.param(i)] = arguments[i];
  for (const Node* node : graph.nodes()) {
    const std::optional<Tensors> outputs = evaluate(*node, values_of(node->inputs()));
    if (!outputs) return std::nullopt;
    for (int i = 0; i < node->output_count(); ++i) known[node->output(i)] = (*outputs)[i];
  }
  return values_of(graph.results());
}

}  // namespace treadle::core::passes
