#pragma once

#include "ops/compose.h"

// Sorting, counting and looking up, composed of simpler ops. Vectors of ids and of positions are int64.
namespace treadle::core {

// The positions that put a vector in order. Equal elements keep theirs.
Value* sorting_order(Builder& b, Value* keys, bool descending = false);
// The positions at which a vector is not zero.
Value* true_positions(Builder& b, Value* flags);
// How often each of 0, 1, ..., groups - 1 occurs among the ids.
Value* group_sizes(Builder& b, Value* ids, Value* groups);
// For ids in ascending order, how many equal ones come before each.
Value* places_in_groups(Builder& b, Value* ids, Value* groups);
// The largest element, or 0 if that is more or there is none.
Value* largest_count(Builder& b, Value* counts);
// `x` with `rows` at those positions of its first axis.
Value* with_rows(Builder& b, Value* x, Value* positions, Value* rows, std::string_view reduction = "none");

// For each query the element of `values` at the place of the equal key, or else `fallback`, which broadcasts. The keys
// are a vector of the queries' dtype, and a NaN among them matches NaN.
Value* look_up(Builder& b, const Tensor& keys, Value* values, Value* queries, Value* fallback);
// `x`, but an error at run time unless every element lies in [0, count).
Value* checked_ids(Builder& b, Value* x, int64_t count);

}  // namespace treadle::core
