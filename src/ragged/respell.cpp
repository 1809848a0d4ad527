// Where an op depends on how many elements there are, they are counted by summing ones, which a mask can stop.
#include "ragged/respell.h"

#include <algorithm>

#include "ops/axis_mapping.h"
#include "ops/compose.h"
#include "ragged/layout.h"

namespace treadle::core::ragged {
namespace {

// Ones that broadcast to x, with its sizes along `axes` and along the rows.
Value* ones_along(Builder& b, Value* x, const Ints& axes, const Dim& rows, DType dtype) {
  Values sizes;
  for (int axis = 0; axis < x->rank(); ++axis) {
    const bool is_kept = std::ranges::count(axes, axis) > 0 || mentions(x->dims()[axis], rows);
    sizes.push_back(is_kept ? axis_size(b, x, axis) : b.integer(1));
  }
  return fill(b, int_vector(b, sizes), dtype, 1);
}

Ints axes_from(int first, const Value* x) {
  Ints axes = first_axes(x->rank());
  axes.erase(axes.begin(), axes.begin() + first);
  return axes;
}

Value* widened(Builder& b, Value* x) { return size_of(x->dtype()) < 4 ? cast(b, x, DType::f32) : x; }

Value* mean(Builder& b, Value* x, const Ints& axes, bool keep_dims, const Dim& rows) {
  Value* count = reduce(b, op::ReduceSum, ones_along(b, x, axes, rows, x->dtype()), axes, keep_dims);
  return div(b, reduce(b, op::ReduceSum, x, axes, keep_dims), count);
}

Value* respell_mean(Builder& b, const Node& node, const Dim& rows) {
  Value* x = node.input(0);
  const Value* given = node.input(1);
  if (!is_float(x->dtype()) || (given && !given->constant())) return nullptr;
  Ints axes = given ? given->constant()->ints() : first_axes(x->rank());
  for (int64_t& axis : axes) axis = normalize_axis(axis, x->rank());
  return cast(b, mean(b, widened(b, x), axes, node.attrs.flag("keep_dims"), rows), x->dtype());
}

Value* respell_layer_norm(Builder& b, const Node& node, const Dim& rows) {
  Value* x = widened(b, node.input(0));
  const Ints axes = axes_from(normalize_axis(node.attrs.integer("axis"), x->rank()), x);
  if (!node.attrs.flag("rms")) x = sub(b, x, mean(b, x, axes, true, rows));
  Value* variance = add(b, mean(b, mul(b, x, x), axes, true, rows), node.attrs.real("epsilon"));
  Value* y = cast(b, mul(b, x, b.op(op::Rsqrt, {variance})), node.output()->dtype());
  if (node.input(1)) y = mul(b, y, node.input(1));
  return node.input(2) ? add(b, y, node.input(2)) : y;
}

Respelled respell_average_pool(Builder& b, const Node& node, const Dim& rows) {
  const bool has_pads = node.attrs.text("padding") != "given" ||
                        std::ranges::any_of(node.attrs.ints("pads"), [](int64_t pad) { return pad != 0; });
  if (node.attrs.flag("count_pads") && has_pads) return {};
  Value* x = node.input(0);
  const Node& sums = b.copy(node, {x});
  const Node& counts = b.copy(node, {ones_along(b, x, axes_from(2, x), rows, x->dtype())});
  return {{div(b, sums.output(), counts.output())}, {&sums, &counts}};
}

// x[-1] is the one element that has none after it.
Value* respell_pick_from_end(Builder& b, const Node& node, const Dim& rows) {
  Value* x = node.input(0);
  const Tensor* index = node.input(1)->constant();
  if (!index || index->count() != 1 || index->rank() > 1 || index->get_int(0) != -1 || !node.attrs.flag("from_end") ||
      node.attrs.integer("batch_dims") != 0 || x->dtype() == DType::boolean)
    return nullptr;
  const int axis = normalize_axis(node.attrs.integer("axis"), x->rank());
  Value* ones = ones_along(b, x, {axis}, rows, DType::i32);
  Value* remaining = b.op(op::CumSum, {ones, b.integer(axis)}, {{"reverse", true}});
  Value* picked = where(b, b.op(op::Equal, {remaining, b.scalar(DType::i32, 1)}), x, scalar_like(b, x, 0));
  return reduce(b, op::ReduceSum, picked, {axis}, index->rank() == 1);
}

}  // namespace

Respelled respell(Node& node, const Dim& rows) {
  Builder b(node);
  if (node.op().decompose) return {node.op().decompose(b, node)};
  if (node.is(op::AveragePool)) return respell_average_pool(b, node, rows);
  Value* output = nullptr;
  if (node.is(op::ReduceMean)) output = respell_mean(b, node, rows);
  if (node.is(op::LayerNorm)) output = respell_layer_norm(b, node, rows);
  if (node.is(op::Gather)) output = respell_pick_from_end(b, node, rows);
  return output ? Respelled{{output}} : Respelled{};
}

}  // namespace treadle::core::ragged
