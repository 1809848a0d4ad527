// Ops that read or write at indices, and those on a matrix's diagonals.

#include "import/tensorflow/converter.h"

namespace treadle::core::tensorflow {
namespace {

Value* gather_slices(Call& c) {
  int64_t batch_dims = c.node.integer("batch_dims", 0);
  if (batch_dims < 0) batch_dims += c.in(1)->rank();
  const int64_t axis = c.node.op == "GatherV2" ? c.integer(2) : batch_dims;
  return c.b.op("Gather", {c.in(0), c.in(1)}, {{"axis", axis}, {"batch_dims", batch_dims}, {"from_end", false}});
}

Value* scatter(Builder& b, Value* x, Value* indices, Value* updates, std::string_view reduction = "none") {
  return b.op("ScatterND", {x, indices, updates}, {{"reduction", reduction}, {"from_end", false}});
}

Value* scatter_into(Call& c, std::string_view reduction) { return scatter(c.b, c.in(0), c.in(1), c.in(2), reduction); }

Value* scatter_into_zeros(Call& c) {
  return scatter(c.b, fill(c.b, c.in(2), c.in(1)->dtype(), 0), c.in(0), c.in(1), "add");
}

Value* sparse_to_dense(Call& c) {
  Builder& b = c.b;
  Value* indices = c.in(0)->rank() == 2 ? c.in(0) : reshape(b, c.in(0), Ints{-1, 1});
  Value* values = c.in(2)->rank() == 1 ? c.in(2) : expand(b, c.in(2), axis_sizes(b, indices, 0, 1));
  return scatter(b, expand(b, c.in(3), c.in(1)), indices, values);
}

Value* positions_of(Builder& b, Value* holds) { return transpose(b, b.op("NonZero", {holds}), {1, 0}); }

// The leading axes of `x` that `ids` has become one.
Value* rows_by(Builder& b, Value* x, Value* ids) {
  return reshape(b, x, int_vector(b, {element_count(b, ids), axis_sizes(b, x, ids->rank())}));
}

Values partition(Call& c) {
  Builder& b = c.b;
  Value *rows = rows_by(b, c.in(0), c.in(1)), *ids = reshape(b, c.in(1), Ints{-1});
  Values parts;
  for (int part = 0; part < output_count(c.node); ++part) {
    Value* chosen = b.op("NonZero", {b.op("Equal", {ids, scalar_like(b, ids, part)})});
    parts.push_back(gather(b, rows, squeeze(b, chosen, {0}), 0));
  }
  return parts;
}

Value* stitch(Call& c) {
  Builder& b = c.b;
  const int count = c.count() / 2;
  Values ids, rows;
  for (Value* part : c.inputs(0, count)) {
    rows.push_back(rows_by(b, c.in(count + static_cast<int>(ids.size())), part));
    ids.push_back(reshape(b, part, Ints{-1}));
  }
  Value *all_ids = concat(b, ids, 0), *all_rows = concat(b, rows, 0);
  Value* length = add(b, b.op("Max", {b.op("ReduceMax", {all_ids}), scalar_like(b, all_ids, -1)}), 1.0);
  Value* zeros = fill(b, int_vector(b, {length, axis_sizes(b, all_rows, 1)}), all_rows->dtype(), 0);
  return scatter(b, zeros, unsqueeze(b, all_ids, {1}), all_rows);
}

Value* invert_permutation(Call& c) {
  Value* order = c.in(0);
  return scatter(c.b, order, unsqueeze(c.b, order, {1}),
                 cast(c.b, iota(c.b, axis_size(c.b, order, 0)), order->dtype()));
}

Values list_difference(Call& c) {
  Builder& b = c.b;
  Value* matches = b.op("Equal", {unsqueeze(b, c.in(0), {1}), c.in(1)});
  Value* kept = squeeze(b, b.op("NonZero", {b.op("Not", {reduce(b, "ReduceMax", matches, {1}, false)})}), {0});
  return {gather(b, c.in(0), kept, 0), cast(b, kept, c.node.dtype("out_idx", DType::i32))};
}

// Each element's column minus its row.
Value* diagonal_numbers(Builder& b, Value* rows, Value* columns) {
  return sub(b, iota(b, columns), unsqueeze(b, iota(b, rows), {1}));
}

Value* band_part(Call& c) {
  Builder& b = c.b;
  Value *x = c.in(0), *diagonal = diagonal_numbers(b, axis_size(b, x, -2), axis_size(b, x, -1));
  const auto within = [&](Value* distance, Value* limit) {
    limit = cast(b, limit, DType::i64);
    return b.op("Or", {b.op("Less", {limit, b.integer(0)}), b.op("LessOrEqual", {distance, limit})});
  };
  Value* kept = b.op("And", {within(b.op("Neg", {diagonal}), c.in(1)), within(diagonal, c.in(2))});
  return where(b, kept, x, scalar_like(b, x, 0));
}

// The later versions of the diagonal ops can name others.
void require_main_diagonal(const Call& c, int input) {
  require(input >= c.count() || c.ints(input) == Ints{0}, "only the main diagonal (k = 0) is supported");
}

Value* with_diagonal(Builder& b, Value* diagonal, Value* rows, Value* columns, Value* elsewhere) {
  Value* missing = sub(b, columns, axis_size(b, diagonal, -1));
  Value* pads = int_vector(b, {b.ints(Ints(2 * diagonal->rank() - 1)), missing});
  Value* by_column = unsqueeze(b, b.op("Pad", {diagonal, pads}), {-2});
  return where(b, b.op("Equal", {diagonal_numbers(b, rows, columns), b.integer(0)}), by_column, elsewhere);
}

Value* diagonal_matrix(Call& c) {
  require_main_diagonal(c, 1);
  Builder& b = c.b;
  Value *diagonal = c.in(0), *length = axis_size(b, diagonal, -1);
  require(c.node.op != "Diag" || diagonal->rank() == 1, "only a vector is supported, not {}", diagonal->type);
  if (c.count() == 1) return with_diagonal(b, diagonal, length, length, scalar_like(b, diagonal, 0));
  const auto size = [&](int input) { return b.op("Max", {cast(b, c.in(input), DType::i64), length}); };
  return with_diagonal(b, diagonal, size(2), size(3), c.in(4));
}

Value* set_diagonal(Call& c) {
  require_main_diagonal(c, 2);
  return with_diagonal(c.b, c.in(1), axis_size(c.b, c.in(0), -2), axis_size(c.b, c.in(0), -1), c.in(0));
}

Value* diagonal_part(Call& c) {
  require_main_diagonal(c, 1);
  Builder& b = c.b;
  Value *x = c.in(0), *columns = axis_size(b, x, -1);
  require(c.node.op != "DiagPart" || x->rank() == 2, "only a matrix is supported, not {}", x->type);
  Value* places = mul(b, iota(b, b.op("Min", {axis_size(b, x, -2), columns})), add(b, columns, 1.0));
  return gather(b, merge_axes(b, x, -2), places, -1);
}

const ConverterRegistration kConverters{
    {"Gather GatherV2 ResourceGather", gather_slices},
    {"GatherNd ResourceGatherNd", [](Call& c) { return c.b.op("GatherND", c.inputs(), {{"from_end", false}}); }},
    {"ScatterNd", scatter_into_zeros},
    {"TensorScatterUpdate", [](Call& c) { return scatter_into(c, "none"); }},
    {"TensorScatterAdd", [](Call& c) { return scatter_into(c, "add"); }},
    {"TensorScatterMin", [](Call& c) { return scatter_into(c, "min"); }},
    {"TensorScatterMax", [](Call& c) { return scatter_into(c, "max"); }},
    {"TensorScatterSub", [](Call& c) { return scatter(c.b, c.in(0), c.in(1), c.b.op("Neg", {c.in(2)}), "add"); }},
    {"SparseToDense", sparse_to_dense},
    {"OneHot", [](Call& c) { return one_hot(c.b, c.in(0), c.in(1), c.in(2), c.in(3), c.node.integer("axis", -1)); }},
    {"Where", [](Call& c) { return positions_of(c.b, c.in(0)); }},
    {"DynamicPartition", partition, "outputs*num_partitions"},
    {"DynamicStitch ParallelDynamicStitch", stitch},
    {"InvertPermutation", invert_permutation},
    {"ListDiff", list_difference, "out idx"},
    {"MatrixBandPart", band_part},
    {"Diag MatrixDiag MatrixDiagV2 MatrixDiagV3", diagonal_matrix},
    {"MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3", set_diagonal},
    {"DiagPart MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3", diagonal_part},
};

}  // namespace
}  // namespace treadle::core::tensorflow
