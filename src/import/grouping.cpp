#include "import/grouping.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace treadle::core {

Value* sorting_order(Builder& b, Value* keys, bool descending) {
  return b.node(op::TopK, {keys, axis_size(b, keys, 0)}, {{"largest", descending}}).output(1);
}

Value* true_positions(Builder& b, Value* flags) { return squeeze(b, b.op("NonZero", {flags}), {0}); }

Value* with_rows(Builder& b, Value* x, Value* positions, Value* rows, std::string_view reduction) {
  return b.op(op::ScatterND, {x, unsqueeze(b, positions, {-1}), rows}, {{"reduction", reduction}});
}

Value* group_sizes(Builder& b, Value* ids, Value* groups) {
  return with_rows(b, fill(b, int_vector(b, {groups}), DType::i64, 0), ids, fill_like(b, ids, 1), "add");
}

Value* places_in_groups(Builder& b, Value* ids, Value* groups) {
  Value* starts = b.op(op::CumSum, {group_sizes(b, ids, groups), b.integer(0)}, {{"exclusive", true}});
  return sub(b, iota(b, axis_size(b, ids, 0)), gather(b, starts, ids, 0));
}

Value* largest_count(Builder& b, Value* counts) {
  return b.op(op::Max, {b.op(op::ReduceMax, {counts}), scalar_like(b, counts, 0)});
}

// A binary search for the last key that is no greater than the query, with its steps written out.
Value* look_up(Builder& b, const Tensor& keys, Value* values, Value* queries, Value* fallback) {
  const bool has_float_keys = is_float(keys.dtype);
  Ints order;
  for (int64_t i = 0; i < keys.count(); ++i) {
    if (has_float_keys && std::isnan(keys.get(i)))
      fallback = where(b, b.op(op::IsNaN, {queries}), element(b, values, 0, i), fallback);
    else
      order.push_back(i);
  }
  if (order.empty()) return expand(b, fallback, shape_of(b, queries));
  std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
    return has_float_keys ? keys.get(i) < keys.get(j) : keys.get_int(i) < keys.get_int(j);
  });
  order.resize(std::bit_ceil(order.size()), order.back());
  Value* sorted = gather(b, b.constant(keys), b.ints(order), 0);
  values = gather(b, values, b.ints(order), 0);

  Value* place = b.integer(0);
  for (int64_t step = std::ssize(order) / 2; step > 0; step /= 2) {
    Value* further = add(b, place, b.integer(step));
    place = where(b, b.op(op::LessOrEqual, {gather(b, sorted, further, 0), queries}), further, place);
  }
  return where(b, b.op(op::Equal, {gather(b, sorted, place, 0), queries}), gather(b, values, place, 0), fallback);
}

// Gather refuses an index past the end, but counts a negative one from there.
Value* checked_ids(Builder& b, Value* x, int64_t count) {
  Value* limit = b.integer(count);
  return gather(b, iota(b, limit), where(b, b.op(op::Less, {x, b.integer(0)}), limit, x), 0);
}

}  // namespace treadle::core
