// The logarithm of an exponential, which underflows below -87 though its logarithm is an ordinary number.
#include "passes/cleanup/logarithms.h"

#include <cmath>

#include "ops/compose.h"

namespace treadle::core::passes {
namespace {

// Below this, softplus(x) is exp(x) even in float64.
constexpr double kSoftplusTail = -40;

Value* clip(Builder& b, Value* x, double low, double high) {
  return b.op(op::Clip, {x}, {{"alpha", low}, {"beta", high}});
}

// Null if nothing is gained.
Value* logarithm_of(Builder& b, const Node& node) {
  Value* x = node.input(0);
  if (node.is(op::Exp)) return x;
  if (node.is(op::Softmax)) return b.op(op::LogSoftmax, {x}, node.attrs);
  if (node.is(op::Sigmoid)) return b.op(op::Neg, {b.op(op::Softplus, {b.op(op::Neg, {x})})});
  if (!node.is(op::Softplus)) return nullptr;
  if (const Node* bound = x->producer(op::Clip); bound && bound->attrs.real("alpha") >= kSoftplusTail) return nullptr;
  if (x->producer(op::Relu) || x->constant()) return nullptr;
  Value* head = b.op(op::Log, {b.op(op::Softplus, {clip(b, x, kSoftplusTail, HUGE_VAL)})});
  return add(b, head, clip(b, sub(b, x, kSoftplusTail), -HUGE_VAL, 0));
}

bool picks_elements(const Node& node) {
  return node.op().has(kView) || node.is_any({op::Transpose, op::Slice, op::Gather, op::GatherElements, op::GatherND});
}

}  // namespace

bool cancel_logarithm(Site& at) {
  if (!at.node.is(op::Log)) return false;
  std::vector<const Node*> moves;
  const Node* source = at.node.input(0)->producer();
  for (; source && picks_elements(*source); source = source->input(0)->producer()) moves.push_back(source);
  Value* result = source ? logarithm_of(at.b, *source) : nullptr;
  if (!result) return false;
  for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
    Values inputs = (*move)->inputs();
    inputs[0] = result;
    result = at.b.op((*move)->op().name, inputs, (*move)->attrs);
  }
  return at.replace(result);
}

}  // namespace treadle::core::passes
