// A ragged tensor is its values, and for each ragged axis a partition of the next one's elements into rows.

#include "import/grouping.h"
#include "import/tensorflow/ops/sparse.h"

namespace treadle::core::tensorflow {
namespace {

Value* wide(Builder& b, Value* x) { return cast(b, x, DType::i64); }

Value* splits_of(Builder& b, Value* lengths) {
  return b.op(op::CumSum, {concat(b, {b.ints({0}), lengths}, 0), b.integer(0)});
}

struct Partition {
  Value *rows, *columns;  // of each element
  Value* lengths;         // of each row

  static Partition from_splits(Builder& b, Value* splits) {
    splits = wide(b, splits);
    Value *ends = slice(b, splits, 0, 1, kOpenEnd), *total = element(b, splits, 0, -1);
    // An element's row is the number of rows that end at or before it.
    Value* rows = slice(b, b.op(op::CumSum, {group_sizes(b, ends, add(b, total, 1.0)), b.integer(0)}), 0, 0, -1);
    return {rows, sub(b, iota(b, axis_size(b, rows, 0)), gather(b, splits, rows, 0)),
            sub(b, ends, slice(b, splits, 0, 0, -1))};
  }

  static Partition from_rows(Builder& b, Value* rows, Value* row_count) {
    rows = wide(b, rows);
    return {rows, places_in_groups(b, rows, row_count), group_sizes(b, rows, row_count)};
  }
};

// The indices of the values along the outer and the ragged axes, and the shape that just holds them.
Sparse located(Builder& b, const std::vector<Partition>& partitions, Value* values) {
  require(!partitions.empty(), "it has no partition");
  Values sizes{axis_size(b, partitions[0].lengths, 0)};
  Value* indices = unsqueeze(b, iota(b, sizes[0]), {1});
  for (const Partition& partition : partitions) {
    indices = concat(b, {gather(b, indices, partition.rows, 0), unsqueeze(b, partition.columns, {1})}, 1);
    sizes.push_back(largest_count(b, partition.lengths));
  }
  return {indices, values, int_vector(b, sizes)};
}

// Inputs: the shape, which may leave sizes open, the values, the default, and then the partitions.
Value* to_dense(Call& c) {
  Builder& b = c.b;
  std::vector<Partition> partitions;
  Value* row_count = nullptr;
  int input = 3;
  for (const std::string& kind : c.node.texts("row_partition_types")) {
    Value* given = c.in(input++);
    if (kind == "FIRST_DIM_SIZE") {
      row_count = wide(b, reshape(b, given, Ints{}));
      continue;
    }
    require(kind == "ROW_SPLITS" || (kind == "VALUE_ROWIDS" && row_count), "the partition {} is not supported", kind);
    partitions.push_back(kind == "ROW_SPLITS" ? Partition::from_splits(b, given)
                                              : Partition::from_rows(b, given, row_count));
    row_count = axis_size(b, partitions.back().rows, 0);
  }
  const Sparse x = located(b, partitions, c.in(1));
  const auto outer = static_cast<int64_t>(partitions.size()) + 1;
  Values sizes;
  const Values asked = c.in(0)->rank() == 0 ? Values() : c.elements(0);
  for (int64_t axis = 0; axis < outer + x.values->rank() - 1; ++axis) {
    Value* own = axis < outer ? element(b, x.shape, 0, axis) : axis_size(b, x.values, axis - outer + 1);
    Value* size = axis < std::ssize(asked) ? asked[axis] : b.integer(-1);
    if (const Tensor* known = size->constant())
      sizes.push_back(known->get_int(0) < 0 ? own : size);
    else
      sizes.push_back(where(b, b.op(op::Less, {size, b.integer(0)}), own, size));
  }
  // The values are written into the larger of the two shapes, which is then cut to the one asked for.
  Value* shape = int_vector(b, sizes);
  Value* larger = b.op(op::Max, {shape, int_vector(b, {x.shape, axis_sizes(b, x.values, 1)})});
  Value* dense = b.op(op::ScatterND, {expand(b, c.in(2), larger), x.indices, x.values});
  return reshape(b, b.op(op::Slice, {dense, b.ints(Ints(sizes.size())), shape}), shape);
}

Values to_sparse(Call& c) {
  Builder& b = c.b;
  std::vector<Partition> partitions;
  for (Value* splits : c.inputs(0, c.count() - 1)) partitions.push_back(Partition::from_splits(b, splits));
  const Sparse x = located(b, partitions, c.in(-1));
  if (x.values->rank() == 1) return x.outputs();
  Value* inner = indices_at(b, iota(b, element_count(b, x.values)), shape_of(b, x.values));
  return {concat(b, {gather(b, x.indices, element(b, inner, 1, 0), 0), slice(b, inner, 1, 1, kOpenEnd)}, 1),
          reshape(b, x.values, Ints{-1}), int_vector(b, {x.shape, axis_sizes(b, x.values, 1)})};
}

Values ranges(Call& c) {
  Builder& b = c.b;
  Value *span = cast(b, sub(b, c.in(1), c.in(0)), DType::f64), *step = cast(b, c.in(2), DType::f64);
  Value* lengths = reshape(b, wide(b, b.op(op::Relu, {b.op(op::Ceil, {div(b, span, step)})})), Ints{-1});
  Value* splits = splits_of(b, lengths);
  const Partition partition = Partition::from_splits(b, splits);
  const auto by_element = [&](Value* x) { return gather(b, expand(b, x, shape_of(b, lengths)), partition.rows, 0); };
  return {cast(b, splits, c.node.dtype("Tsplits", DType::i64)),
          add(b, by_element(c.in(0)), mul(b, cast(b, partition.columns, c.in(0)->dtype()), by_element(c.in(2))))};
}

// Inputs: the splits of each ragged axis, the values, and the rows wanted. Axes of those after the first become ragged.
Values gather_rows(Call& c) {
  Builder& b = c.b;
  Value* wanted = wide(b, c.in(-1));
  Values outputs;
  for (int axis = 1; axis < wanted->rank(); ++axis) {
    Value* rows = reduce(b, op::ReduceProd, axis_sizes(b, wanted, 0, axis), {0}, false);
    outputs.push_back(mul(b, iota(b, add(b, rows, 1.0)), axis_size(b, wanted, axis)));
  }
  wanted = reshape(b, wanted, Ints{-1});
  for (Value* splits : c.inputs(0, c.count() - 2)) {
    splits = wide(b, splits);
    Value* starts = gather(b, splits, wanted, 0);
    outputs.push_back(splits_of(b, sub(b, gather(b, splits, add(b, wanted, 1.0), 0), starts)));
    const Partition partition = Partition::from_splits(b, outputs.back());
    wanted = add(b, gather(b, starts, partition.rows, 0), partition.columns);
  }
  for (Value*& splits : outputs) splits = cast(b, splits, c.in(0)->dtype());
  outputs.push_back(gather(b, c.in(-2), wanted, 0));
  return outputs;
}

// [rows, size]. One spare bin takes the values that are too large.
Value* count_by_row(Call& c, Value* rows, Value* row_count, Value* values) {
  Builder& b = c.b;
  Value *size = wide(b, reshape(b, c.in(-2), Ints{})), *weights = c.in(-1);
  const bool is_binary = c.node.flag("binary_output");
  if (is_binary || equal(product(weights->dims()), 0) == Truth::yes)
    weights = fill(b, shape_of(b, values), weights->dtype(), 1);
  Value* zeros = fill(b, int_vector(b, {row_count, add(b, size, 1.0)}), weights->dtype(), 0);
  Value* places = stack(b, {rows, b.op(op::Min, {wide(b, values), size})}, 1);
  return slice(b, b.op(op::ScatterND, {zeros, places, weights}, {{"reduction", is_binary ? "max" : "add"}}), 1, 0, -1);
}

Value* count_ragged(Call& c) {
  const Partition partition = Partition::from_splits(c.b, c.in(0));
  return count_by_row(c, partition.rows, axis_size(c.b, partition.lengths, 0), c.in(1));
}

Value* count_sparse(Call& c) {
  Builder& b = c.b;
  const Sparse x = Sparse::of(c, 0);
  Value* rows = element(b, x.indices, 1, 0);
  if (fixed_size(x.shape, 0) > 1) return count_by_row(c, rows, element(b, x.shape, 0, 0), x.values);
  return squeeze(b, count_by_row(c, fill_like(b, rows, 0), b.integer(1), x.values), {0});
}

const ConverterRegistration kConverters{
    {"RaggedTensorToTensor", to_dense},
    {"RaggedTensorToSparse", to_sparse, "sparse_indices sparse_values sparse_dense_shape"},
    {"RaggedRange", ranges, "rt_nested_splits rt_dense_values"},
    {"RaggedGather", gather_rows, "output_nested_splits*OUTPUT_RAGGED_RANK output_dense_values"},
    {"RaggedBincount", count_ragged},
    {"SparseBincount", count_sparse},
};

}  // namespace
}  // namespace treadle::core::tensorflow
