#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/attention.h"
#include "ops/axis_mapping.h"
#include "ops/compose.h"

namespace treadle::core {
namespace {

void infer_rotary(Inference& in) {
  in.require_float(0);
  for (const int table : {1, 2}) in.require_same_dtype(0, table);
  in.set(in.in(0).without_value());
  if (!in.ranks_known()) return;
  const Dims& x = in.in(0).dims();
  require(!x.empty(), "expected at least one axis, found a scalar");
  in.require_equal(floor_div(x.back(), 2) * 2, x.back(), "the last size must be even, but is {}", x.back());
  for (const int table : {1, 2}) {
    const Dims& own = in.in(table).dims();
    require(own.size() <= x.size(), "a table has more axes than the input");
    const Dims both = in.broadcast(x, own);
    for (size_t axis = 0; axis < x.size(); ++axis)
      in.require_equal(both[axis], x[axis], "a table's shape {} does not broadcast to {}", own, x);
  }
}

void rotary(Operands& operands) {
  const View& x = operands.in(0);
  const int64_t distance = operands.attrs().flag("interleaved") ? 1 : x.shape.back() / 2;
  Shape index(Ints(x.rank()));
  const auto table = [&](int input) {
    const Shape strides = operands.in(input).shape.broadcast_strides(x.rank());
    int64_t offset = 0;
    for (int axis = 0; axis < x.rank(); ++axis) offset += index[axis] * strides[axis];
    return operands.in(input).get(offset);
  };
  for (int64_t i = 0; i < x.count(); ++i, advance(index, x.shape)) {
    const double turned = i / distance % 2 == 0 ? -x.get(i + distance) : x.get(i - distance);
    operands.out().set(i, x.get(i) * table(1) + turned * table(2));
  }
}

Values decompose_rotary(Builder& b, const Node& node) {
  Value* x = node.input(0);
  const bool interleaved = node.attrs.flag("interleaved");
  Value* half = div(b, axis_size(b, x, -1), 2.0);
  const Values sizes = interleaved ? Values{half, b.integer(2)} : Values{b.integer(2), half};
  Value* pairs = reshape(b, x, int_vector(b, {axis_sizes(b, x, 0, -1), sizes[0], sizes[1]}));
  const int64_t axis = interleaved ? -1 : -2;
  Value* turned = concat(b, {b.op("Neg", {slice(b, pairs, axis, 1, 2)}), slice(b, pairs, axis, 0, 1)}, axis);
  return {add(b, mul(b, x, node.input(1)), mul(b, reshape(b, turned, shape_of(b, x)), node.input(2)))};
}

void map_rotary_axes(AxisMapping& mapping) {
  for (const int input : {0, 1, 2}) mapping.broadcast(input, 1);
  mapping.layouts = AxisMapping::Layouts::leading;
}

const OpRegistration kOps{
    {.name = op::Rotary,
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = {{"interleaved", false}},
     .infer = infer_rotary,
     .reference = rotary,
     .map_axes = map_rotary_axes,
     .decompose = decompose_rotary},
};

}  // namespace
}  // namespace treadle::core
