// Ops on the sets that lie along a tensor's last axis.

#include "import/grouping.h"
#include "import/tensorflow/ops/sparse.h"

namespace treadle::core::tensorflow {
namespace {

struct Sets {
  Value* members;  // int64 [count, 2]: a set's number, and an element of it
  Value* shape;    // of the sets themselves
  DType dtype;
};

Sets sets_of(Builder& b, Value* numbers, Value* elements, Value* shape) {
  return {stack(b, {numbers, cast(b, elements, DType::i64)}, 1), shape, elements->dtype()};
}

Sets dense_sets(Builder& b, Value* x) {
  Value* numbers = div(b, iota(b, element_count(b, x)), b.op(op::Max, {axis_size(b, x, -1), b.integer(1)}));
  return sets_of(b, numbers, reshape(b, x, Ints{-1}), axis_sizes(b, x, 0, -1));
}

Sets sparse_sets(Builder& b, const Sparse& x) {
  Value* shape = slice(b, x.shape, 0, 0, -1);
  return sets_of(b, offsets_of(b, slice(b, x.indices, 1, 0, -1), shape), x.values, shape);
}

Value* set_count(Builder& b, const Sets& sets) { return reduce(b, op::ReduceProd, sets.shape, {0}, false); }

// Each result is in ascending order, at the start of its row of a sparse tensor.
Values combine(Call& c, const Sets& x, const Sets& y) {
  Builder& b = c.b;
  const Node& all = b.node("Unique", {concat(b, {x.members, y.members}, 0)}, {{"axis", 0}});
  const Values ids =
      split(b, all.output(2), 0, int_vector(b, {axis_size(b, x.members, 0), axis_size(b, y.members, 0)}), 2);
  const auto is_among = [&](Value* some) {
    return cast(b, group_sizes(b, some, axis_size(b, all.output(0), 0)), DType::boolean);
  };
  Value *in_x = is_among(ids[0]), *in_y = is_among(ids[1]);
  const std::string operation = c.node.text("set_operation");
  Value* is_kept = operation == "intersection" ? b.op(op::And, {in_x, in_y})
                   : operation == "union"      ? b.op(op::Or, {in_x, in_y})
                   : operation == "a-b"        ? b.op(op::Not, {in_y})
                   : operation == "b-a"        ? b.op(op::Not, {in_x})
                                               : nullptr;
  require(is_kept != nullptr, "there is no set operation '{}'", operation);

  Value* kept = gather(b, all.output(0), true_positions(b, is_kept), 0);
  Value *numbers = element(b, kept, 1, 0), *count = set_count(b, x);
  Value* places = unsqueeze(b, places_in_groups(b, numbers, count), {1});
  return {concat(b, {indices_at(b, numbers, x.shape), places}, 1), cast(b, element(b, kept, 1, 1), x.dtype),
          int_vector(b, {x.shape, largest_count(b, group_sizes(b, numbers, count))})};
}

Values dense_with_dense(Call& c) { return combine(c, dense_sets(c.b, c.in(0)), dense_sets(c.b, c.in(1))); }
Values dense_with_sparse(Call& c) { return combine(c, dense_sets(c.b, c.in(0)), sparse_sets(c.b, Sparse::of(c, 1))); }
Values sparse_with_sparse(Call& c) {
  return combine(c, sparse_sets(c.b, Sparse::of(c, 0)), sparse_sets(c.b, Sparse::of(c, 3)));
}

Value* set_sizes(Call& c) {
  Builder& b = c.b;
  const Sets sets = sparse_sets(b, Sparse::of(c, 0));
  Value* numbers = element(b, b.node("Unique", {sets.members}, {{"axis", 0}}).output(0), 1, 0);
  return cast(b, reshape(b, group_sizes(b, numbers, set_count(b, sets)), sets.shape), DType::i32);
}

constexpr std::string_view kOutputs = "result_indices result_values result_shape";

const ConverterRegistration kConverters{
    {"DenseToDenseSetOperation", dense_with_dense, kOutputs},
    {"DenseToSparseSetOperation", dense_with_sparse, kOutputs},
    {"SparseToSparseSetOperation", sparse_with_sparse, kOutputs},
    {"SetSize", set_sizes},
};

}  // namespace
}  // namespace treadle::core::tensorflow
