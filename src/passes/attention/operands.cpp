// What Attention can do for its queries, keys and values, in place of the nodes before it.
#include "ops/attention.h"
#include "passes/attention/rewrites.h"
#include "passes/attention/score_path.h"
#include "passes/cleanup/arithmetic.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// The heads that a tensor [B, G * R, K, D] repeats, each R times in a row.
Value* before_repeating_heads(Site& at, Value* x) {
  Value* repeated = skip_views(x);
  Value* heads = x->type.has_rank() && repeated->type.has_rank() ? before_broadcast(repeated) : nullptr;
  if (!heads || heads == repeated || !heads->type.has_rank() || heads->rank() != repeated->rank()) return nullptr;
  const Dims& dims = x->dims();
  if (repeated == x) return heads->dims() == Dims{dims[0], 1, dims[2], dims[3]} ? heads : nullptr;
  if (heads->rank() != 5) return nullptr;
  const Dim &groups = heads->dims()[1], &repeats = repeated->dims()[2];
  if (heads->dims() != Dims{dims[0], groups, 1, dims[2], dims[3]} || groups * repeats != dims[1]) return nullptr;
  return at.view_as(heads, {dims[0], groups, dims[2], dims[3]});
}

}  // namespace

// One exporter transposes the keys between two views.
bool cancel_swaps_around_view(Site& at) {
  if (!swaps_last_axes(at.node)) return false;
  const Node* first = skip_views(at.node.input(0))->producer();
  if (!first || !swaps_last_axes(*first)) return false;
  const Type &from = first->input(0)->type, &to = at.node.output()->type;
  if (from.dim(-1) != to.dim(-1) || from.dim(-2) != to.dim(-2) || product(from.dims()) != product(to.dims()))
    return false;
  Value* view = at.view_as(first->input(0), to.dims());
  return view && at.replace(view);
}

bool absorb_attention_scale(Site& at) {
  if (!at.node.is(op::Attention)) return false;
  for (const int input : {Attention::kQuery, Attention::kKey}) {
    const Value* operand = at.node.input(input);
    const auto step = operand->only_user() && operand->producer() ? scaling_by(*operand->producer()) : std::nullopt;
    if (!step || step->shift != 0 || !same_shape(step->x, operand)) continue;
    Attention attention = Attention::of(at.node.attrs);
    attention.scale *= step->scale;
    Values inputs = at.node.inputs();
    inputs[input] = step->x;
    return at.replace(attention.add(at.b, inputs));
  }
  return false;
}

bool share_key_heads(Site& at) {
  if (!at.node.is(op::Attention)) return false;
  Values inputs = at.node.inputs();
  for (const int input : {Attention::kKey, Attention::kValue}) {
    inputs[input] = before_repeating_heads(at, inputs[input]);
    if (!inputs[input]) return false;
  }
  return inputs[Attention::kKey]->dims()[1] == inputs[Attention::kValue]->dims()[1] &&
         at.replace(at.b.copy(at.node, inputs).outputs());
}

}  // namespace treadle::core::passes
