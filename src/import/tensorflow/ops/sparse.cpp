#include "import/tensorflow/ops/sparse.h"

#include <cmath>

#include "import/grouping.h"

namespace treadle::core::tensorflow {
namespace {

Value* strides_of(Builder& b, Value* shape) {
  return b.op(op::CumProd, {shape, b.integer(0)}, {{"exclusive", true}, {"reverse", true}});
}

Value* at_least_one(Builder& b, Value* sizes) { return b.op(op::Max, {sizes, b.integer(1)}); }
Value* product_of(Builder& b, Value* sizes) { return reduce(b, op::ReduceProd, sizes, {0}, false); }
Value* zeros_for(Builder& b, Value* count, const Value* like) {
  return fill(b, int_vector(b, {count}), like->dtype(), 0);
}

Sparse in_order(Builder& b, const Sparse& x) {
  return x.selected(b, sorting_order(b, offsets_of(b, x.indices, x.shape)));
}

Values reshape_sparse(Call& c) {
  Builder& b = c.b;
  Value* rest = div(b, product_of(b, c.in(1)), at_least_one(b, b.op(op::Abs, {product_of(b, c.in(2))})));
  Value* shape = where(b, b.op(op::Less, {c.in(2), b.integer(0)}), rest, c.in(2));
  return {indices_at(b, offsets_of(b, c.in(0), c.in(1)), shape), shape};
}

// Each empty row gets the default value in its first column.
Values fill_empty_rows(Call& c) {
  Builder& b = c.b;
  const Sparse x = Sparse::of(c, 0);
  Value* is_empty =
      b.op(op::Equal, {group_sizes(b, element(b, x.indices, 1, 0), element(b, x.shape, 0, 0)), b.integer(0)});
  Value* empty_rows = true_positions(b, is_empty);
  Value* is_first_axis = cast(b, b.op(op::Equal, {iota(b, axis_size(b, x.indices, 1)), b.integer(0)}), DType::i64);
  const Sparse all{concat(b, {x.indices, mul(b, unsqueeze(b, empty_rows, {1}), is_first_axis)}, 0),
                   concat(b, {x.values, expand(b, c.in(3), shape_of(b, empty_rows))}, 0), x.shape};
  Value* order = sorting_order(b, element(b, all.indices, 1, 0));
  const Sparse filled = all.selected(b, order);
  return {filled.indices, filled.values, is_empty,
          slice_between(b, sorting_order(b, order), 0, b.integer(0), axis_size(b, x.values, 0))};
}

Values slice_sparse(Call& c) {
  Builder& b = c.b;
  Sparse x = Sparse::of(c, 0);
  x.indices = sub(b, x.indices, c.in(3));
  x.shape = clamp(b, sub(b, x.shape, c.in(3)), b.integer(0), c.in(4));
  Value* is_inside =
      b.op(op::And, {b.op(op::LessOrEqual, {b.integer(0), x.indices}), b.op(op::Less, {x.indices, x.shape})});
  return x.selected(b, true_positions(b, reduce(b, op::ReduceMin, is_inside, {1}, false))).outputs();
}

Values concat_sparse(Call& c) {
  Builder& b = c.b;
  const int count = c.count() / 3;
  const int64_t rank = fixed_size(c.in(-1), 0);
  Ints along(std::min<int64_t>(rank, kMaxRank));
  along[normalize_axis(c.node.integer("concat_dim"), static_cast<int>(along.size()))] = 1;
  Values indices;
  Value *offset = b.ints(Ints(along.size())), *shape = offset;
  for (int i = 0; i < count; ++i) {
    indices.push_back(add(b, c.in(i), offset));
    shape = add(b, c.in(2 * count + i), offset);
    offset = mul(b, shape, b.ints(along));
  }
  return in_order(b, {concat(b, indices, 0), concat(b, c.inputs(count, 2 * count), 0), shape}).outputs();
}

// The distinct offsets in order, and which of them each one is.
std::pair<Value*, Value*> distinct(Builder& b, Value* offsets) {
  const Node& found = b.node("Unique", {offsets});
  return {found.output(0), found.output(2)};
}

// A sum of two entries is dropped if it is smaller than the threshold.
Values add_sparse(Call& c) {
  Builder& b = c.b;
  const Sparse x = Sparse::of(c, 0), y = Sparse::of(c, 3);
  const auto [offsets, ids] = distinct(b, offsets_of(b, concat(b, {x.indices, y.indices}, 0), x.shape));
  Value* count = axis_size(b, offsets, 0);
  Value* sums = with_rows(b, zeros_for(b, count, x.values), ids, concat(b, {x.values, y.values}, 0), "add");
  Value* is_kept = b.op(op::Or, {b.op(op::Equal, {group_sizes(b, ids, count), b.integer(1)}),
                                 b.op(op::LessOrEqual, {cast(b, c.in(6), sums->dtype()), b.op(op::Abs, {sums})})});
  return Sparse{indices_at(b, offsets, x.shape), sums, x.shape}.selected(b, true_positions(b, is_kept)).outputs();
}

Value* times_dense(Call& c) {
  Builder& b = c.b;
  const Sparse x = Sparse::of(c, 0);
  const int64_t row_axis = c.node.flag("adjoint_a") ? 1 : 0;
  Value* matrix = c.node.flag("adjoint_b") ? transpose(b, c.in(3), {1, 0}) : c.in(3);
  Value* terms = mul(b, gather(b, matrix, element(b, x.indices, 1, 1 - row_axis), 0), unsqueeze(b, x.values, {1}));
  Value* zeros = fill(b, int_vector(b, {element(b, x.shape, 0, row_axis), axis_size(b, matrix, 1)}), terms->dtype(), 0);
  return with_rows(b, zeros, element(b, x.indices, 1, row_axis), terms, "add");
}

// The dense operand broadcasts to the sparse one.
Value* with_dense(Call& c, OpHandle function) {
  Builder& b = c.b;
  Value *dense = c.in(3), *indices = slice(b, c.in(0), 1, fixed_size(c.in(2), 0) - dense->rank(), kOpenEnd);
  indices = b.op(op::Mod, {indices, shape_of(b, dense)});
  return b.op(function, {c.in(1), b.op(op::GatherND, {dense, indices})});
}

// Each group's largest value; for a group with none, the lowest number.
Value* group_maxima(Builder& b, Value* values, Value* ids, Value* count) {
  return with_rows(b, fill(b, int_vector(b, {count}), values->dtype(), -HUGE_VAL), ids, values, "max");
}

// Entries that are absent do not count, and a result without any is 0.
Value* reduce_sparse(Call& c) {
  Builder& b = c.b;
  const Sparse x = Sparse::of(c, 0);
  const int64_t rank = fixed_size(x.shape, 0);
  require(rank <= kMaxRank, "it has {} axes; the limit is {}", rank, kMaxRank);
  Ints is_kept(rank, 1), kept_axes;
  for (const int64_t axis : c.ints(3)) is_kept[normalize_axis(axis, static_cast<int>(rank))] = 0;
  for (int64_t axis = 0; axis < rank; ++axis)
    if (is_kept[axis] != 0 || c.node.flag("keep_dims")) kept_axes.push_back(axis);
  Value* shape = where(b, cast(b, b.ints(is_kept), DType::boolean), x.shape, b.integer(1));
  Value *ids = offsets_of(b, mul(b, x.indices, b.ints(is_kept)), shape), *count = product_of(b, shape);
  Value* y = zeros_for(b, count, x.values);
  y = c.node.op == "SparseReduceSum"
          ? with_rows(b, y, ids, x.values, "add")
          : where(b, cast(b, group_sizes(b, ids, count), DType::boolean), group_maxima(b, x.values, ids, count), y);
  return reshape(b, y, gather(b, shape, b.ints(kept_axes), 0));
}

Value* softmax_sparse(Call& c) {
  Builder& b = c.b;
  const Sparse x = in_order(b, Sparse::of(c, 0));
  const auto [rows, ids] = distinct(b, offsets_of(b, slice(b, x.indices, 1, 0, -1), slice(b, x.shape, 0, 0, -1)));
  Value* count = axis_size(b, rows, 0);
  Value* weights = b.op(op::Exp, {sub(b, x.values, gather(b, group_maxima(b, x.values, ids, count), ids, 0))});
  return div(b, weights, gather(b, with_rows(b, zeros_for(b, count, weights), ids, weights, "add"), ids, 0));
}

// Of dense columns: every combination of one feature from each, the last column's changing fastest.
Values cross_dense(Call& c) {
  Builder& b = c.b;
  require(c.node.integer("N", 0) == 0 && c.node.flag("hashed_output") && c.node.integer("num_buckets", 0) > 0,
          "only dense integers can be crossed, into a given number of buckets");
  Values columns = c.inputs(), sizes{axis_size(b, columns[0], 0)};
  for (Value* column : columns) sizes.push_back(axis_size(b, column, 1));
  for (size_t i = 0; i < columns.size(); ++i) {
    Values own(sizes.size(), b.integer(1));
    own[0] = sizes[0];
    own[i + 1] = sizes[i + 1];
    columns[i] = expand(b, reshape(b, columns[i], int_vector(b, own)), int_vector(b, sizes));
  }
  Value* buckets = flatten(b,
                           b.op("HashCross", {stack(b, columns, -1)},
                                {{"buckets", c.node.integer("num_buckets")}, {"key", c.node.integer("hash_key")}}),
                           1);
  Value* shape = shape_of(b, buckets);
  return {indices_at(b, iota(b, element_count(b, buckets)), shape), reshape(b, buckets, Ints{-1}), shape};
}

constexpr std::string_view kSparseOutputs = "output_indices output_values output_shape";

const ConverterRegistration kConverters{
    {"SparseReshape", reshape_sparse, "output_indices output_shape"},
    {"SparseFillEmptyRows", fill_empty_rows, "output_indices output_values empty_row_indicator reverse_index_map"},
    {"SparseReorder", [](Call& c) { return in_order(c.b, Sparse::of(c, 0)).outputs(); },
     "output_indices output_values"},
    {"SparseSlice", slice_sparse, kSparseOutputs},
    {"SparseConcat", concat_sparse, kSparseOutputs},
    {"SparseCross", cross_dense, kSparseOutputs},
    {"SparseAdd", add_sparse, "sum_indices sum_values sum_shape"},
    {"SparseTensorDenseAdd",
     [](Call& c) { return c.b.op(op::ScatterND, {c.in(3), c.in(0), c.in(1)}, {{"reduction", "add"}}); }},
    {"SparseTensorDenseMatMul", times_dense},
    {"SparseDenseCwiseAdd", [](Call& c) { return with_dense(c, op::Add); }},
    {"SparseDenseCwiseMul", [](Call& c) { return with_dense(c, op::Mul); }},
    {"SparseDenseCwiseDiv", [](Call& c) { return with_dense(c, op::Div); }},
    {"SparseReduceSum SparseReduceMax", reduce_sparse},
    {"SparseSoftmax", softmax_sparse},
};

}  // namespace

Sparse Sparse::selected(Builder& b, Value* positions) const {
  return {gather(b, indices, positions, 0), gather(b, values, positions, 0), shape};
}

Value* offsets_of(Builder& b, Value* indices, Value* shape) {
  return reduce(b, op::ReduceSum, mul(b, indices, strides_of(b, shape)), {1}, false);
}

Value* indices_at(Builder& b, Value* offsets, Value* shape) {
  shape = at_least_one(b, shape);
  return b.op(op::Mod, {div(b, unsqueeze(b, offsets, {1}), strides_of(b, shape)), shape});
}

}  // namespace treadle::core::tensorflow
