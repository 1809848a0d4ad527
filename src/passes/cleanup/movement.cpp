// Transposes and views that merge or cancel.
#include <algorithm>

#include "ops/compose.h"
#include "passes/rewrite.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

bool replace_by_view(Site& at, Value* x) {
  Value* view = at.node.output()->type.has_rank() ? at.view_as(x, at.node.output()->dims()) : nullptr;
  return view && at.replace(view);
}

bool merge_transposes(Site& at) {
  const Node* inner = at.node.is(op::Transpose) ? at.node.input(0)->producer(op::Transpose) : nullptr;
  if (!inner || !only_rearranges(*inner)) return false;
  const Ints first = *permutation_of(*inner);
  Ints perm = *permutation_of(at.node);
  for (int64_t& axis : perm) axis = first[axis];
  return at.replace(std::ranges::is_sorted(perm) ? inner->input(0) : transpose(at.b, inner->input(0), perm));
}

// A Transpose that moves only axes of size 1 moves no data. One of rank 3 or more stays all the same unless it moves
// nothing at all: it may wrap a convolution, and lowering cancels those in pairs.
bool transpose_by_view(Site& at) {
  if (!at.node.is(op::Transpose) || !only_rearranges(at.node)) return false;
  Value* x = at.node.input(0);
  Ints perm = *permutation_of(at.node);
  if (x->rank() < 3) std::erase_if(perm, [&](int64_t axis) { return x->dims()[axis] == 1; });
  return std::ranges::is_sorted(perm) && replace_by_view(at, x);
}

// A view's size inputs are checked against its input's size at run time, so the view goes only if they are known.
bool merge_views(Site& at) {
  if (!at.node.op().has(kView) || at.node.is_dynamic) return false;
  const Node* inner = at.node.input(0)->producer();
  return inner && inner->op().has(kView) && !inner->is_dynamic && replace_by_view(at, inner->input(0));
}

// Spares the run a size computation, and a loop's body a port.
bool constant_reshape_target(Site& at) {
  if (!at.node.is(op::Reshape) || at.node.input(1)->constant() || at.node.is_dynamic || !at.node.checks.empty() ||
      !only_rearranges(at.node))
    return false;
  Value* view = at.view_as(at.node.input(0), at.node.output()->dims());
  Node* reshaped = view && view != at.node.input(0) ? view->producer(op::Reshape) : nullptr;
  if (!reshaped || reshaped->input(1)->constant()) return view && at.replace(view);
  at.node.graph().erase(*reshaped);  // as a second reader it would hide patterns
  return false;
}

// Unit axes that come before a Transpose and go after it, as hoisting leaves them.
bool transpose_between_views(Site& at) {
  const Node* middle = at.node.op().has(kView) ? private_producer(at.node.input(0), op::Transpose) : nullptr;
  const Node* first = middle ? middle->input(0)->producer() : nullptr;
  if (!first || !first->op().has(kView) || first->is_dynamic || at.node.is_dynamic) return false;
  Value* x = first->input(0);
  const Dims& dims = at.node.output()->dims();
  if (x->dims().size() != dims.size()) return false;
  Ints perm;
  auto unit = x->dims().begin();
  for (int axis = 0; axis < x->rank(); ++axis) {
    if (dims[axis] == 1) {
      unit = std::find(unit, x->dims().end(), 1);
      if (unit == x->dims().end()) return false;
      perm.push_back(unit++ - x->dims().begin());
      continue;
    }
    int source = axis;
    for (const Node* node : {static_cast<const Node*>(&at.node), middle, first})
      if ((source = axis_before(*node, source).value_or(-1)) < 0) return false;
    perm.push_back(source);
  }
  return at.replace(transpose(at.b, x, perm));
}

bool concat_before_transpose(Site& at) {
  if (!at.node.is(op::Concat)) return false;
  std::optional<Ints> perm;
  Values parts;
  for (const Value* part : at.node.inputs()) {
    const Node* transposed = private_producer(part, op::Transpose);
    if (!transposed || !only_rearranges(*transposed) || (perm && perm != permutation_of(*transposed))) return false;
    perm = permutation_of(*transposed);
    parts.push_back(transposed->input(0));
  }
  const int axis = normalize_axis(at.node.attrs.integer("axis"), at.node.output()->rank());
  return at.replace(transpose(at.b, concat(at.b, parts, (*perm)[axis]), *perm));
}

// Frameworks flatten a tensor to a matrix to multiply it, and unflatten the result. MatMul needs neither.
bool unflatten_product(Site& at) {
  if (!at.node.op().has(kView) || !only_rearranges(at.node)) return false;
  const Node* matmul = private_producer(at.node.input(0), op::MatMul);
  if (!matmul) return false;
  Value *flat = matmul->input(0), *weights = matmul->input(1), *x = skip_views(flat);
  if (x == flat || !is_tensor_with_rank(x) || x->rank() == 0 || !weights->constant() || weights->rank() != 2)
    return false;
  Dims expected = x->dims();
  expected.back() = weights->dims()[1];
  if (x->dims().back() != weights->dims()[0] || expected != at.node.output()->dims()) return false;
  return at.replace(at.b.copy(*matmul, {x, weights}).outputs());
}

}  // namespace

Rewrites movement_rewrites() {
  return {{"merge_transposes", merge_transposes},
          {"transpose_by_view", transpose_by_view},
          {"merge_views", merge_views},
          {"constant_reshape_target", constant_reshape_target},
          {"transpose_between_views", transpose_between_views},
          {"concat_before_transpose", concat_before_transpose},
          {"unflatten_product", unflatten_product}};
}

}  // namespace treadle::core::passes
