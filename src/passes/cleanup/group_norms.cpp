// Group norms that an exporter spelled as a norm between two views.
#include "passes/cleanup/group_norms.h"

#include "ops/compose.h"
#include "ops/group_norm.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

bool leaves_as_is(const Value* operand, double neutral) { return !operand || splat_of(operand) == neutral; }

// Whether the node normalises each [n, g] of its input over the other axes, and does no more.
bool normalizes_groups(const Node& node) {
  const Type& type = node.output()->type;
  if (!type.has_rank() || type.rank() < 3) return false;
  const bool is_norm = node.is(op::GroupNorm)
                           ? node.attrs.integer("groups") == 0 || type.dim(1) == node.attrs.integer("groups")
                           : node.is(op::LayerNorm) && !node.attrs.flag("rms") &&
                                 normalize_axis(node.attrs.integer("axis"), type.rank()) == 2;
  return is_norm && leaves_as_is(node.input(1), 1) && leaves_as_is(node.input(2), 0);
}

bool recognise_group_norm(Site& at) {
  if (!at.node.op().has(kView) || !at.node.input(0)->only_user()) return false;
  const Node* norm = at.node.input(0)->producer();
  if (!norm || !normalizes_groups(*norm)) return false;
  Value* x = skip_views(norm->input(0));
  const Dims& grouped = norm->output()->dims();
  if (!same_shape(x, at.node.output()) || x->rank() < 3 || x->dims()[0] != grouped[0]) return false;
  const Dim &channels = x->dims()[1], &groups = grouped[1];
  if (!channels.is_constant() || !groups.is_constant() || groups == 0 || channels.value() % groups.value() != 0)
    return false;
  return at.replace(group_norm(at.b, x, at.b.integer(groups.value()), nullptr, nullptr, norm->attrs.real("epsilon")));
}

bool fold_into_group_norm(Site& at) {
  const auto operand = at.node.is_any({op::Mul, op::Add}) ? constant_operand(at.node) : std::nullopt;
  const Node* norm = operand ? private_producer(operand->other, op::GroupNorm) : nullptr;
  if (!norm || norm->input(2) || (at.node.is(op::Mul) && norm->input(1))) return false;
  if (!same_shape(norm->output(), at.node.output())) return false;
  const Dim& channels = norm->output()->dims()[1];
  const int from_end = norm->output()->rank() - 1;
  const Value* vector = operand->value;
  if (vector->rank() < from_end || vector->type.dim(-from_end) != channels || product(vector->dims()) != channels)
    return false;
  Values inputs{norm->input(0), norm->input(1), nullptr};
  inputs[at.node.is(op::Mul) ? 1 : 2] = at.view_as(operand->value, {channels});
  return at.replace(at.b.copy(*norm, inputs).outputs());
}

}  // namespace

Rewrites group_norm_rewrites() {
  return {{"recognise_group_norm", recognise_group_norm}, {"fold_into_group_norm", fold_into_group_norm}};
}

}  // namespace treadle::core::passes
