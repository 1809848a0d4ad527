#include "import/onnx/ops/shared.h"
#include "ops/control_flow.h"

namespace treadle::core::onnx {
namespace {

// Null for all of them.
Value* reduced_axes(Builder& b, const SourceNode& n) {
  Value* axes = n.ints_or_input("axes", 1);
  if (n.flag("noop_with_empty_axes")) return axes ? axes : b.ints({});
  if (is_empty(axes)) return nullptr;
  if (axes->type.fixed_shape()) return axes;
  return build_if(
      b, equals(b, element_count(b, axes), b.integer(0)),
      [&](Builder& inner) { return Values{iota(inner, rank_of(inner, n.in(0)))}; },
      [&](Builder&) { return Values{axes}; })[0];
}

Value* reduced(Builder& b, const SourceNode& n, std::string_view op, Value* x) {
  return b.op(op, {x, reduced_axes(b, n)}, {{"keep_dims", n.flag("keepdims", true)}});
}

Values plain(Builder& b, SourceNode& n) { return {reduced(b, n, n.op_type(), n.in(0))}; }
Values l1(Builder& b, SourceNode& n) { return {reduced(b, n, "ReduceSum", b.op("Abs", {n.in(0)}))}; }
Values sum_square(Builder& b, SourceNode& n) { return {reduced(b, n, "ReduceSum", mul(b, n.in(0), n.in(0)))}; }

Values l2(Builder& b, SourceNode& n) {
  Value* x = widened(b, n.in(0));
  return {cast(b, b.op("Sqrt", {reduced(b, n, "ReduceSum", mul(b, x, x))}), n.in(0)->dtype())};
}

Values log_sum(Builder& b, SourceNode& n) {
  return {cast(b, b.op("Log", {reduced(b, n, "ReduceSum", widened(b, n.in(0)))}), n.in(0)->dtype())};
}

Values log_sum_exp(Builder& b, SourceNode& n) {
  Value* x = widened(b, n.in(0));
  Value* shift = b.op("ReduceMax", {x, reduced_axes(b, n)}, {{"keep_dims", true}});
  shift = where(b, b.op("IsInf", {shift}), scalar_like(b, x, 0), shift);
  Value* sum = reduced(b, n, "ReduceSum", b.op("Exp", {sub(b, x, shift)}));
  return {cast(b, add(b, b.op("Log", {sum}), reshape(b, shift, shape_of(b, sum))), n.in(0)->dtype())};
}

Values arg_extreme(Builder& b, SourceNode& n) {
  return {b.op(n.op_type(), {n.in(0)},
               {{"axis", n.integer("axis", 0)},
                {"keep_dims", n.flag("keepdims", true)},
                {"last", n.flag("select_last_index")}})};
}

Values cumulative(Builder& b, SourceNode& n) {
  return {b.op(n.op_type(), {n.in(0), as_scalar(b, n.in(1))},
               {{"exclusive", n.flag("exclusive")}, {"reverse", n.flag("reverse")}})};
}

constexpr OpEntry kEntries[] = {
    {"ArgMax", arg_extreme},   {"ArgMin", arg_extreme},
    {"CumProd", cumulative},   {"CumSum", cumulative},
    {"ReduceL1", l1},          {"ReduceL2", l2},
    {"ReduceLogSum", log_sum}, {"ReduceLogSumExp", log_sum_exp},
    {"ReduceMax", plain},      {"ReduceMean", plain},
    {"ReduceMin", plain},      {"ReduceProd", plain},
    {"ReduceSum", plain},      {"ReduceSumSquare", sum_square},
};
const OpFamily kFamily("Reductions", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
