// Ops that reorder, join or repeat elements.

#include <algorithm>

#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

int source_axis(const Ints& perm, int axis, int rank) {
  return perm.empty() ? rank - 1 - axis : normalize_axis(perm[axis], rank);
}

StridedRead transposed_read(const Shape& shape, const Ints& perm) {
  const Shape strides = shape.strides();
  StridedRead read;
  for (int axis = 0; axis < shape.rank(); ++axis)
    read.strides.push_back(strides[source_axis(perm, axis, shape.rank())]);
  return read;
}

void infer_transpose(Inference& in) {
  const Type& x = in.in(0);
  const Ints& perm = in.attrs().ints("perm");
  if (perm.empty() && !x.has_rank()) return in.set(Type(x.dtype));
  require(perm.size() <= kMaxRank, "the permutation has {} axes, but the highest rank is {}", perm.size(), kMaxRank);
  const int rank = perm.empty() ? x.rank() : static_cast<int>(perm.size());
  const Dims dims = in.dims(0, rank);
  std::vector<bool> used(rank);
  Type result(x.dtype, {});
  for (int axis = 0; axis < rank; ++axis) {
    const int source = source_axis(perm, axis, rank);
    require(!used[source], "the permutation {} names one axis twice", perm);
    used[source] = true;
    result.shape->push_back(x.has_rank() ? dims[source] : Inference::fresh());
  }
  if (x.contents) move_contents(x, transposed_read(*x.fixed_shape(), perm), result);
  in.set(std::move(result));
}

void run_transpose(Operands& op) {
  copy_strided(op.in(0), transposed_read(op.in(0).shape, op.attrs().ints("perm")), op.out());
}

void concat_contents(Inference& in, int axis, Type& result) {
  const std::optional<Shape> shape = small_shape(result);
  if (!shape) return;
  for (int input = 0; input < in.input_count(); ++input)
    if (!in.contents(input)) return;
  result.contents.emplace();
  const int64_t blocks = shape->count(0, axis);
  for (int64_t block = 0; block < blocks; ++block)
    for (int input = 0; input < in.input_count(); ++input) {
      const Dims& part = *in.contents(input);
      const int64_t length = std::ssize(part) / blocks;
      result.contents->insert(result.contents->end(), part.begin() + block * length,
                              part.begin() + (block + 1) * length);
    }
}

void infer_concat(Inference& in) {
  Type result(in.dtype(0));
  int axis = 0;
  for (int input = 0; input < in.input_count(); ++input) {
    const Type& part = in.in(input);
    in.require_same_dtype(0, input);
    if (!part.has_rank()) continue;
    if (!result.has_rank()) {
      result.shape = part.shape;
      axis = normalize_axis(in.attrs().integer("axis"), part.rank());
      continue;
    }
    require(part.rank() == result.rank(), "the inputs have ranks {} and {}, which must be equal", result.rank(),
            part.rank());
    for (int i = 0; i < part.rank(); ++i) {
      Dim& size = (*result.shape)[i];
      size = i == axis ? size + part.dim(i) : in.unify(size, part.dim(i), "the sizes of the axes that are not joined");
    }
  }
  if (result.has_rank() && !in.ranks_known()) (*result.shape)[axis] = Inference::fresh();
  concat_contents(in, axis, result);
  in.set(std::move(result));
}

void run_concat(Operands& op) {
  const View& y = op.out();
  const int axis = normalize_axis(op.attrs().integer("axis"), y.rank());
  const int64_t blocks = y.shape.count(0, axis), pitch = y.shape.count(axis, y.rank());
  int64_t column = 0;
  for (int input = 0; input < op.input_count(); ++input) {
    const int64_t length = op.in(input).shape.count(axis, y.rank());
    for (int64_t block = 0; block < blocks; ++block)
      copy_elements(op.in(input), block * length, y, block * pitch + column, length);
    column += length;
  }
}

void infer_expand(Inference& in) {
  const Type& x = in.in(0);
  const std::optional<int> length = vector_length(in, 1);
  if (!x.has_rank() || !length) return in.set(Type(x.dtype));
  if (!in.contents(1)) {
    Dims dims = fresh_dims(std::max(x.rank(), *length));
    for (int back = 1; back <= x.rank(); ++back)
      if (back > *length || equal(x.dim(-back), 1) == Truth::no) dims.end()[-back] = x.dim(-back);
    return in.set({x.dtype, std::move(dims)});
  }
  const Dims& shape = *in.contents(1);
  for (const Dim& size : shape) in.require_at_least(size, 0, "the shape {} has a negative size", shape);
  Type result(x.dtype, in.broadcast(x.dims(), shape));
  result.contents = broadcast_contents(x, result);
  in.set(std::move(result));
}

void run_expand(Operands& op) { copy_strided(op.in(0), {op.in(0).shape.broadcast_strides(op.out().rank())}, op.out()); }

void infer_tile(Inference& in) {
  const Type& x = in.in(0);
  const std::optional<int> length = vector_length(in, 1);
  if (!x.has_rank()) return in.set(unsized_type(x.dtype, length));
  require(!length || *length == x.rank(), "there must be one repeat count for each of the {} axes", x.rank());
  const std::optional<Dims>& repeats = in.contents(1);
  if (!repeats) return in.set({x.dtype, fresh_dims(x.rank())});
  Type result = x.without_value();
  for (int axis = 0; axis < x.rank(); ++axis) {
    in.require_at_least((*repeats)[axis], 0, "the repeat counts {} must not be negative", *repeats);
    (*result.shape)[axis] = x.dim(axis) * (*repeats)[axis];
  }
  if (x.contents && x.rank() == 1)
    set_contents(result, [&](int64_t i) { return (*x.contents)[i % x.contents->size()]; });
  in.set(std::move(result));
}

void run_tile(Operands& op) {
  const View &x = op.in(0), &y = op.out();
  if (y.rank() == 0) return copy_elements(x, 0, y, 0);
  Shape rows = y.shape, index = y.shape;
  rows[y.rank() - 1] = 1;
  for (int axis = 0; axis < y.rank(); ++axis) index[axis] = 0;
  int64_t target = 0;
  do {
    int64_t source = 0;
    for (int axis = 0; axis < x.rank(); ++axis) source = source * x.shape[axis] + index[axis] % x.shape[axis];
    for (const int64_t end = target + y.shape.back(); target < end; target += x.shape.back())
      copy_elements(x, source, y, target, x.shape.back());
  } while (advance(index, rows));
}

void infer_reverse_sequence(Inference& in) {
  const Type& x = in.in(0);
  in.require_integer(1);
  const Dim rows = in.dims(1, 1)[0];
  if (x.has_rank()) {
    const int batch_axis = normalize_axis(in.attrs().integer("batch_axis"), x.rank());
    require(batch_axis != normalize_axis(in.attrs().integer("time_axis"), x.rank()),
            "the batch and time axes must differ");
    if (in.in(1).has_rank()) in.unify(x.dim(batch_axis), rows, "the batch size and the number of lengths");
  }
  in.set(x.without_value());
}

void run_reverse_sequence(Operands& op) {
  const View &x = op.in(0), &y = op.out();
  const int batch_axis = normalize_axis(op.attrs().integer("batch_axis"), x.rank());
  const int time_axis = normalize_axis(op.attrs().integer("time_axis"), x.rank());
  const Shape strides = x.shape.strides();
  const int64_t block = strides[std::max(batch_axis, time_axis)], steps = x.shape[time_axis], count = y.count();
  for (int64_t target = 0; target < count; target += block) {
    const int64_t length = op.in(1).get_int(target / strides[batch_axis] % x.shape[batch_axis]);
    require(length >= 0 && length <= steps, "the length {} is outside [0, {}]", length, steps);
    const int64_t step = target / strides[time_axis] % steps;
    const int64_t shift = step < length ? length - 1 - 2 * step : 0;
    copy_elements(x, target + shift * strides[time_axis], y, target, block);
  }
}

void map_transpose_axes(AxisMapping& mapping) {
  const Ints& perm = mapping.node().attrs.ints("perm");
  for (int axis = 0; axis < mapping.rank(); ++axis) mapping.pass(0, source_axis(perm, axis, mapping.rank()), axis);
}

void map_concat_axes(AxisMapping& mapping) {
  map_elementwise_axes(mapping);
  const int axis = mapping.axis_attribute("axis");
  for (int input = 0; input < std::ssize(mapping.node().inputs()); ++input)
    mapping.set(input, axis, {AxisFlow::kMixed, axis});
}

void map_expand_axes(AxisMapping& mapping) { mapping.broadcast(0); }

void map_tile_axes(AxisMapping& mapping) {
  const Node& node = mapping.node();
  const std::optional<Dims>& repeats = node.input(1)->type.contents;
  for (int axis = 0; axis < mapping.rank(); ++axis) {
    if (node.input(0)->dims()[axis] == 1 || (repeats && (*repeats)[axis] == 1))
      mapping.pass(0, axis, axis);
    else
      mapping.set(0, axis, {AxisFlow::kMixed, axis});
  }
}

void map_reverse_sequence_axes(AxisMapping& mapping) {
  mapping.pass_except({mapping.axis_attribute("time_axis")}, {});
  mapping.pass(1, 0, mapping.axis_attribute("batch_axis"));
  mapping.layouts = AxisMapping::Layouts::any;
}

const OpRegistration kRegistration{
    // Transpose(x): axis i of the result is axis perm[i] of x. An empty perm reverses the axes.
    {.name = "Transpose",
     .attrs = {{"perm", Ints{}}},
     .infer = infer_transpose,
     .reference = run_transpose,
     .map_axes = map_transpose_axes},
    // Concat(x...): joins along `axis`.
    {.name = "Concat",
     .max_inputs = kVariadic,
     .attrs = {{"axis", 0}},
     .infer = infer_concat,
     .reference = run_concat,
     .map_axes = map_concat_axes},
    // Expand(x, shape): broadcasts x and the shape against each other.
    {.name = "Expand",
     .min_inputs = 2,
     .max_inputs = 2,
     .size_inputs = input_mask(1),
     .infer = infer_expand,
     .reference = run_expand,
     .map_axes = map_expand_axes},
    // Tile(x, repeats): repeats each whole axis.
    {.name = "Tile",
     .min_inputs = 2,
     .max_inputs = 2,
     .size_inputs = input_mask(1),
     .infer = infer_tile,
     .reference = run_tile,
     .map_axes = map_tile_axes},
    // ReverseSequence(x, lengths): reverses the first lengths[n] steps of row n, and keeps the rest.
    {.name = "ReverseSequence",
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = {{"batch_axis", 1}, {"time_axis", 0}},
     .infer = infer_reverse_sequence,
     .reference = run_reverse_sequence,
     .map_axes = map_reverse_sequence_axes},
};

}  // namespace
}  // namespace treadle::core
