#include "ops/variables.h"

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/strided.h"

namespace treadle::core {
namespace {

OpDef passing_op(OpHandle name) {
  return {.name = name,
          .min_inputs = 2,
          .max_inputs = 2,
          .attrs = {{"name", ""}},
          .infer = [](Inference& in) { in.set(in.in(0).without_value()); },
          .reference = [](Operands& op) { copy_elements(op.in(0), 0, op.out(), 0, op.out().count()); },
          .decompose = [](Builder&, const Node& node) { return Values{node.input(0)}; }};
}

const OpRegistration kOps{passing_op(op::Variable), passing_op(op::Assign)};

}  // namespace

Value* read_variable(Builder& b, const std::string& name, Value* initial) {
  if (b.graph().param_count() == 0) return initial;
  return b.node(op::Variable, {initial, b.graph().param(0)}, {{"name", name}}).output();
}

Value* assign_variable(Builder& b, const std::string& name, Value* value, Value* x) {
  return b.node(op::Assign, {x, value}, {{"name", name}}).output();
}

const Node* last_assignment(const Graph& graph, const std::string& name) {
  const Node* last = nullptr;
  for (const Node* node : graph.nodes())
    if (node->is(op::Assign) && node->attrs.text("name") == name) last = node;
  return last;
}

}  // namespace treadle::core
