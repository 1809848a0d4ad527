// Ops that read or write at indices. A negative index counts from the end, unless `from_end` is off; one that
// is out of range is an error.

#include "ops/indexing.h"

#include <algorithm>
#include <utility>

#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/binary.h"
#include "ops/contents.h"

namespace treadle::core {
namespace {

// Requires that the data and the indices agree on their first `batch_dims` axes, which must be at most `most`.
Dims batch_sizes(Inference& in, int most) {
  const int64_t count = in.attrs().integer("batch_dims");
  require(count >= 0 && count <= most, "batch_dims is {}, but must lie in [0, {}]", count, most);
  Dims dims;
  for (int axis = 0; axis < count; ++axis)
    dims.push_back(in.unify(in.in(0).dim(axis), in.in(1).dim(axis), "the batch sizes"));
  return dims;
}

void append(Dims& dims, const Dims& from, size_t first, size_t last) {
  for (size_t axis = first; axis < last; ++axis) dims.push_back(from[axis]);
}

void gather_contents(Inference& in, int axis, Type& result) {
  const std::optional<Ints> indices = in.ints(1);
  if (!in.contents(0) || !indices || in.attrs().integer("batch_dims") != 0) return;
  const Shape shape = *in.in(0).fixed_shape();
  const int64_t size = shape[axis], inner = shape.count(axis + 1, shape.rank()), count = std::ssize(*indices);
  set_contents(result, [&](int64_t i) -> std::optional<Dim> {
    const int64_t index = (*indices)[i / inner % count];
    if (index < (counts_from_end(in.attrs()) ? -size : 0) || index >= size) return std::nullopt;
    return (*in.contents(0))[(i / inner / count * size + (index + size) % size) * inner + i % inner];
  });
}

void infer_gather(Inference& in) {
  in.require_integer(1);
  if (!in.ranks_known()) return in.set(Type(in.dtype(0)));
  const Type &x = in.in(0), &indices = in.in(1);
  const int axis = normalize_axis(in.attrs().integer("axis"), x.rank());
  Dims dims = batch_sizes(in, std::min(axis, indices.rank()));
  const size_t batch_dims = dims.size();
  append(dims, x.dims(), batch_dims, axis);
  append(dims, indices.dims(), batch_dims, indices.rank());
  append(dims, x.dims(), axis + 1, x.rank());
  Type result(x.dtype, std::move(dims));
  gather_contents(in, axis, result);
  in.set(std::move(result));
}

void run_gather(Operands& op) {
  const View &x = op.in(0), &indices = op.in(1), &y = op.out();
  const int axis = normalize_axis(op.attrs().integer("axis"), x.rank());
  const auto batch_dims = static_cast<int>(op.attrs().integer("batch_dims"));
  const int64_t blocks = x.shape.count(0, axis), blocks_per_batch = x.shape.count(batch_dims, axis);
  const int64_t size = x.shape[axis], inner = x.shape.count(axis + 1, x.rank());
  const int64_t count = indices.shape.count(batch_dims, indices.rank());
  for (int64_t block = 0; block < blocks; ++block) {
    const int64_t first = block / blocks_per_batch * count;
    for (int64_t i = 0; i < count; ++i)
      copy_elements(x, (block * size + checked_index(op.attrs(), indices, first + i, size)) * inner, y,
                    (block * count + i) * inner, inner);
  }
}

// For GatherElements and ScatterElements.
void check_element_indices(Inference& in) {
  in.require_integer(1);
  if (!in.ranks_known()) return;
  const Type &x = in.in(0), &indices = in.in(1);
  require(x.rank() == indices.rank(), "the data and the indices must have the same rank");
  const int axis = normalize_axis(in.attrs().integer("axis"), x.rank());
  for (int other = 0; other < x.rank(); ++other)
    if (other != axis)
      in.require_at_least(x.dim(other), indices.dim(other), "the indices are larger than the data along axis {}",
                          other);
}

// Calls visit(position among the indices, position in the data, number of elements).
template <class Visit>
void for_each_element_index(const Operands& op, const Visit& visit) {
  const View &x = op.in(0), &indices = op.in(1);
  const int axis = normalize_axis(op.attrs().integer("axis"), x.rank());
  Shape strides = x.shape.strides();
  const int64_t stride = std::exchange(strides[axis], 0);
  for (RowWalk row(indices.shape, {strides}); row; row.next())
    for (int64_t i = 0; i < row.length(); ++i)
      visit(row.start() + i, row.at(0, i) + checked_index(op.attrs(), indices, row.start() + i, x.shape[axis]) * stride,
            1);
}

// The same for indices whose last axis holds coordinates; the first position is then among the gathered elements.
template <class Visit>
void for_each_coordinate(const Operands& op, int batch_dims, const Visit& visit) {
  const View &x = op.in(0), &indices = op.in(1);
  const auto depth = static_cast<int>(indices.shape.back());
  const int64_t inner = x.shape.count(batch_dims + depth, x.rank());
  const int64_t count = indices.shape.count(0, indices.rank() - 1);
  const int64_t per_batch = indices.shape.count(batch_dims, indices.rank() - 1);
  for (int64_t i = 0; i < count && inner > 0; ++i) {
    int64_t block = i / per_batch;
    for (int k = 0; k < depth; ++k)
      block =
          block * x.shape[batch_dims + k] + checked_index(op.attrs(), indices, i * depth + k, x.shape[batch_dims + k]);
    visit(i * inner, block * inner, inner);
  }
}

void infer_gather_elements(Inference& in) {
  check_element_indices(in);
  Type result = in.in(1).without_value();
  result.dtype = in.dtype(0);
  in.set(std::move(result));
}

auto reader(const Operands& op) {
  return [&op](int64_t target, int64_t source, int64_t count) {
    copy_elements(op.in(0), source, op.out(), target, count);
  };
}

// The shape of what coordinates select, after the sizes `batch`; nothing if their number is not known yet.
std::optional<Dims> selected_shape(Inference& in, Dims batch) {
  const Type &x = in.in(0), &indices = in.in(1);
  const Dim& depth = indices.dim(-1);
  const size_t batch_dims = batch.size();
  in.require_at_least(x.rank() - std::ssize(batch), depth,
                      "an index has {} coordinates, which is more than the data has axes", depth);
  if (!depth.is_constant()) return std::nullopt;
  append(batch, indices.dims(), batch_dims, indices.rank() - 1);
  append(batch, x.dims(), batch_dims + depth.value(), x.rank());
  return batch;
}

void infer_gather_nd(Inference& in) {
  in.require_integer(1);
  Type result(in.dtype(0));
  if (in.ranks_known())
    result.shape = selected_shape(in, batch_sizes(in, std::min(in.in(0).rank(), in.in(1).rank() - 1)));
  in.set(std::move(result));
}

std::optional<Binary> reduction_of(const Attrs& attrs) {
  const std::string& name = attrs.text("reduction");
  if (name == "none") return std::nullopt;
  constexpr std::pair<std::string_view, Binary> kReductions[] = {
      {"add", Binary::Add}, {"mul", Binary::Mul}, {"min", Binary::Min}, {"max", Binary::Max}};
  for (const auto& [known, function] : kReductions)
    if (name == known) return function;
  fail("the reduction must be none, add, mul, min or max, but is '{}'", name);
}

void set_scattered(Inference& in, const std::optional<Dims>& update_shape) {
  reduction_of(in.attrs());
  in.require_same_dtype(0, 2);
  if (update_shape) {
    const Dims given = in.dims(2, static_cast<int>(update_shape->size()));
    for (size_t axis = 0; axis < given.size(); ++axis)
      in.require_equal(given[axis], (*update_shape)[axis], "the updates must have the shape {}", *update_shape);
  }
  // If the number of coordinates is symbolic, fresh sizes make the rule run again, and check the updates then.
  const Type& x = in.in(0);
  in.set(update_shape || !in.ranks_known() ? x.without_value() : unsized_type(x.dtype, x.rank()));
}

void infer_scatter_elements(Inference& in) {
  check_element_indices(in);
  set_scattered(in, in.ranks_known() ? in.in(1).shape : std::nullopt);
}

void infer_scatter_nd(Inference& in) {
  in.require_integer(1);
  set_scattered(in, in.ranks_known() ? selected_shape(in, {}) : std::nullopt);
}

// Copies the data to the output, and returns what applies updates to it.
auto writer(const Operands& op) {
  if (op.out().data != op.in(0).data) copy_elements(op.in(0), 0, op.out(), 0, op.out().count());
  return [&op, reduction = reduction_of(op.attrs())](int64_t source, int64_t target, int64_t count) {
    if (!reduction) return copy_elements(op.in(2), source, op.out(), target, count);
    for (int64_t i = 0; i < count; ++i)
      combine(*reduction, op.out(), target + i, op.in(2), source + i, op.out(), target + i);
  };
}

void map_gather_axes(AxisMapping& mapping) {
  const int axis = mapping.axis_attribute("axis"), index_rank = mapping.rank(1);
  const auto batch_dims = static_cast<int>(mapping.node().attrs.integer("batch_dims"));
  const int gathered = index_rank - batch_dims;
  mapping.pass_run(0, 0, 0, axis);
  mapping.set(0, axis, {AxisFlow::kMixed, gathered == 1 ? axis : -1});
  mapping.pass_run(0, axis + 1, axis + gathered, mapping.rank() - axis - 1);
  mapping.pass_run(1, 0, 0, batch_dims);
  mapping.pass_run(1, batch_dims, axis, gathered);
  if (batch_dims == 0) mapping.layouts = index_rank <= 1 ? AxisMapping::Layouts::any : AxisMapping::Layouts::leading;
}

// The indices may be smaller than the data along any axis, and then the two do not pair up there.
void map_element_axes(AxisMapping& mapping) {
  const Node& node = mapping.node();
  const int along = normalize_axis(node.attrs.integer("axis"), mapping.rank());
  for (int axis = 0; axis < mapping.rank(); ++axis) {
    if (axis == along || node.input(0)->dims()[axis] != node.input(1)->dims()[axis]) continue;
    for (const int input : {0, 1, 2}) mapping.pass(input, axis, axis);
  }
  if (node.is(op::GatherElements)) mapping.pass(1, along, along);
}

void map_gather_nd_axes(AxisMapping& mapping) {
  const auto batch_dims = static_cast<int>(mapping.node().attrs.integer("batch_dims"));
  const int outer = mapping.rank(1) - 1, inner = mapping.node().output()->rank() - outer;
  mapping.pass_run(0, 0, 0, batch_dims);
  mapping.pass_run(0, mapping.rank() - inner, outer, inner);
  mapping.pass_run(1, 0, 0, outer);
}

void map_scatter_nd_axes(AxisMapping& mapping) {
  const int outer = mapping.rank(1) - 1, inner = mapping.rank(2) - outer, first = mapping.rank() - inner;
  if (inner < 0 || first < 0) return;  // the shape rule will refuse it once it knows the number of coordinates
  mapping.pass_run(0, first, first, inner);
  mapping.pass_run(2, outer, first, inner);
}

const OpRegistration kRegistration{
    // Gather(x, indices): `axis` is replaced by the axes of the indices. The first batch_dims axes of both correspond.
    {.name = "Gather",
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = {{"axis", 0}, {"batch_dims", 0}, {"from_end", true}},
     .infer = infer_gather,
     .reference = run_gather,
     .map_axes = map_gather_axes},
    // GatherElements(x, indices): each index replaces its own coordinate along `axis`.
    {.name = "GatherElements",
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = {{"axis", 0}},
     .infer = infer_gather_elements,
     .reference = [](Operands& op) { for_each_element_index(op, reader(op)); },
     .map_axes = map_element_axes},
    // GatherND(x, indices): the last axis of the indices holds coordinates into the axes after the first batch_dims.
    {.name = "GatherND",
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = {{"batch_dims", 0}, {"from_end", true}},
     .infer = infer_gather_nd,
     .reference =
         [](Operands& op) { for_each_coordinate(op, static_cast<int>(op.attrs().integer("batch_dims")), reader(op)); },
     .map_axes = map_gather_nd_axes},
    // ScatterElements(x, indices, updates) and ScatterND(x, indices, updates): x, with the updates applied in order
    // where the matching Gather op would read.
    {.name = "ScatterElements",
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = {{"axis", 0}, {"reduction", "none"}},
     .infer = infer_scatter_elements,
     .reference = [](Operands& op) { for_each_element_index(op, writer(op)); },
     .map_axes = map_element_axes},
    {.name = "ScatterND",
     .min_inputs = 3,
     .max_inputs = 3,
     .attrs = {{"from_end", true}, {"reduction", "none"}},
     .infer = infer_scatter_nd,
     .reference = [](Operands& op) { for_each_coordinate(op, 0, writer(op)); },
     .map_axes = map_scatter_nd_axes},
};

}  // namespace

bool counts_from_end(const Attrs& attrs) { return !attrs.find("from_end") || attrs.flag("from_end"); }

int64_t checked_index(const Attrs& attrs, const View& indices, int64_t position, int64_t size) {
  const int64_t index = indices.get_int(position);
  require(index >= 0 || counts_from_end(attrs), "the index {} is out of range for an axis of size {}", index, size);
  return checked_index(indices, position, size);
}

}  // namespace treadle::core
