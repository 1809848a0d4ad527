// x * cos + turned(x) * sin becomes Rotary.
#include "ops/attention.h"
#include "passes/attention/rewrites.h"
#include "passes/slicing.h"
#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Whether the value is every `step`-th element of x's last axis in [start, end).
bool is_part_of(const Value* part, const Value* x, const AxisSlice& wanted) {
  const auto taken = part->producer() ? single_slice_of(*part->producer()) : std::nullopt;
  if (!taken || part->producer()->input(0) != x || taken->axis != x->rank() - 1 || taken->step != wanted.step)
    return false;
  const AxisSlice range = taken->within(x->dims().back().value());
  return range.start == wanted.start && range.end == wanted.end;
}

// Whether the value is x with each pair (a, b) turned into (-b, a).
bool is_turned(Value* value, const Value* x, bool interleaved) {
  const Node* joined = (interleaved ? skip_views(value) : value)->producer(op::Concat);
  if (!joined || joined->inputs().size() != 2 || !same_shape(value, x)) return false;
  const Dims& dims = joined->output()->dims();
  if (normalize_axis(joined->attrs.integer("axis"), joined->output()->rank()) != std::ssize(dims) - 1) return false;
  if (interleaved && dims.back() != 2) return false;
  const Node* negated = skip_views(joined->input(0))->producer(op::Neg);
  const int64_t size = x->dims().back().value(), half = size / 2;
  return negated &&
         is_part_of(skip_views(negated->input(0)), x,
                    interleaved ? AxisSlice{0, 1, size, 2} : AxisSlice{0, half, size, 1}) &&
         is_part_of(skip_views(joined->input(1)), x, interleaved ? AxisSlice{0, 0, size, 2} : AxisSlice{0, 0, half, 1});
}

bool can_rotate(const Value* x, const Value* result) {
  return same_shape(x, result) && x->rank() > 0 && x->dims().back().is_constant() && x->dims().back().value() % 2 == 0;
}

}  // namespace

bool recognise_rotary(Site& at) {
  if (!at.node.is(op::Add) || !is_float(at.node.output()->dtype())) return false;
  // Each bit is the order of one node's operands.
  for (int order = 0; order < 8; ++order) {
    const Node* straight = private_producer(at.node.input(order & 1), op::Mul);
    const Node* turned = private_producer(at.node.input(1 - (order & 1)), op::Mul);
    if (!straight || !turned) return false;
    const int x_side = order >> 1 & 1, turned_side = order >> 2;
    Value* x = straight->input(x_side);
    for (const bool interleaved : {false, true}) {
      if (!can_rotate(x, at.node.output()) || !is_turned(turned->input(turned_side), x, interleaved)) continue;
      return at.replace(at.b.op(op::Rotary, {x, straight->input(1 - x_side), turned->input(1 - turned_side)},
                                {{"interleaved", interleaved}}));
    }
  }
  return false;
}

}  // namespace treadle::core::passes
