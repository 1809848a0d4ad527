#include "ops/compose.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace treadle::core {
namespace {

Value* product_of(Builder& b, Value* sizes) { return reduce(b, "ReduceProd", sizes, {0}, true); }

int64_t axis_after(int64_t axis) { return axis == -1 ? kOpenEnd : axis + 1; }
Value* sizes_after(Builder& b, Value* x, int64_t axis) { return axis_sizes(b, x, axis_after(axis)); }

Ints identity_order(int rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

// Exchanges the axes [first, middle) with [middle, last), whatever the rank.
Value* rotate_axes(Builder& b, Value* x, int64_t first, int64_t middle, int64_t last) {
  const Values runs{axis_sizes(b, x, 0, first), axis_sizes(b, x, first, middle), axis_sizes(b, x, middle, last),
                    axis_sizes(b, x, last)};
  Values counts;
  for (Value* sizes : runs) counts.push_back(product_of(b, sizes));
  Value* rotated = transpose(b, reshape(b, x, int_vector(b, counts)), {0, 2, 1, 3});
  return reshape(b, rotated, int_vector(b, {runs[0], runs[2], runs[1], runs[3]}));
}

// The size of one piece: as given, or for -1 what the others leave.
Value* piece_size(Builder& b, Value* sizes, int64_t piece, Value* total) {
  Value* size = element(b, sizes, 0, piece);
  if (!size->constant() || size->constant()->get_int(0) != -1) return size;
  return sub(b, total, add(b, reduce(b, "ReduceSum", sizes, {0}, false), 1.0));
}

}  // namespace

Value* add(Builder& b, Value* x, Value* y) { return b.op("Add", {x, y}); }
Value* sub(Builder& b, Value* x, Value* y) { return b.op("Sub", {x, y}); }
Value* mul(Builder& b, Value* x, Value* y) { return b.op("Mul", {x, y}); }
Value* div(Builder& b, Value* x, Value* y) { return b.op("Div", {x, y}); }
Value* add(Builder& b, Value* x, double y) { return y == 0 ? x : add(b, x, scalar_like(b, x, y)); }
Value* sub(Builder& b, Value* x, double y) { return y == 0 ? x : sub(b, x, scalar_like(b, x, y)); }
Value* mul(Builder& b, Value* x, double y) { return y == 1 ? x : mul(b, x, scalar_like(b, x, y)); }
Value* div(Builder& b, Value* x, double y) { return y == 1 ? x : div(b, x, scalar_like(b, x, y)); }

Value* clamp(Builder& b, Value* x, Value* low, Value* high) {
  const auto is_number = [](const Value* bound) { return !bound || (bound->constant() && bound->rank() == 0); };
  if (is_float(x->dtype()) && is_number(low) && is_number(high)) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return b.op(
        "Clip", {x},
        {{"alpha", low ? low->constant()->get(0) : -kInfinity}, {"beta", high ? high->constant()->get(0) : kInfinity}});
  }
  if (low) x = b.op("Max", {x, low});
  return high ? b.op("Min", {x, high}) : x;
}

Value* where(Builder& b, Value* condition, Value* x, Value* y) { return b.op("Where", {condition, x, y}); }
Value* cast(Builder& b, Value* x, DType to) { return x->dtype() == to ? x : b.op("Cast", {x}, {{"to", to}}); }
Value* scalar_like(Builder& b, const Value* x, double value) { return b.scalar(x->dtype(), value); }

Value* shape_of(Builder& b, Value* x) { return b.op("Shape", {x}); }
Value* rank_of(Builder& b, Value* x) { return axis_size(b, shape_of(b, x), 0); }

Value* axis_size(Builder& b, Value* x, int64_t axis) {
  if (x->type.has_rank() && x->type.dim(axis).is_constant()) return b.integer(x->type.dim(axis).value());
  return element(b, shape_of(b, x), 0, axis);
}

Value* axis_sizes(Builder& b, Value* x, int64_t first, int64_t last) {
  return slice(b, shape_of(b, x), 0, first, last);
}
Value* element_count(Builder& b, Value* x) { return reduce(b, "ReduceProd", shape_of(b, x), {0}, false); }

Value* int_vector(Builder& b, const Values& parts) {
  Values vectors;
  for (Value* part : parts) {
    Value* wide = cast(b, part, DType::i64);
    vectors.push_back(wide->type.has_rank() && wide->rank() == 1 ? wide : reshape(b, wide, Ints{-1}));
  }
  return vectors.empty() ? b.ints({}) : concat(b, vectors, 0);
}

Value* reshape(Builder& b, Value* x, Value* shape) { return b.op("Reshape", {x, shape}); }
Value* reshape(Builder& b, Value* x, const Ints& shape) { return reshape(b, x, b.ints(shape)); }
Value* squeeze(Builder& b, Value* x, const Ints& axes) { return axes.empty() ? x : b.op("Squeeze", {x, b.ints(axes)}); }
Value* unsqueeze(Builder& b, Value* x, const Ints& axes) {
  return axes.empty() ? x : b.op("Unsqueeze", {x, b.ints(axes)});
}

Value* flatten(Builder& b, Value* x, int64_t axis) {
  if (x->type.has_rank() && axis != x->rank()) axis = normalize_axis(axis, x->rank());
  return reshape(b, x,
                 int_vector(b, {product_of(b, axis_sizes(b, x, 0, axis)), product_of(b, axis_sizes(b, x, axis))}));
}

Value* split_axis(Builder& b, Value* x, int64_t axis, const Values& sizes) {
  return reshape(b, x, int_vector(b, {axis_sizes(b, x, 0, axis), int_vector(b, sizes), sizes_after(b, x, axis)}));
}

Value* merge_axes(Builder& b, Value* x, int64_t axis) {
  Value* merged = mul(b, axis_size(b, x, axis), axis_size(b, x, axis + 1));
  return reshape(b, x, int_vector(b, {axis_sizes(b, x, 0, axis), merged, sizes_after(b, x, axis + 1)}));
}

Value* transpose(Builder& b, Value* x, const Ints& perm) {
  if (x->type.has_rank() && perm == identity_order(x->rank())) return x;
  return b.op("Transpose", {x}, {{"perm", perm}});
}

Value* move_axis(Builder& b, Value* x, int64_t from, int64_t to) {
  if (from == to) return x;
  if (!x->type.has_rank() && (from == 0 || to == -1)) return rotate_axes(b, x, from, axis_after(from), axis_after(to));
  if (!x->type.has_rank() && (to == 0 || from == -1)) return rotate_axes(b, x, to, from, axis_after(from));
  Ints order = identity_order(x->rank());
  const int source = normalize_axis(from, x->rank()), target = normalize_axis(to, x->rank());
  order.erase(order.begin() + source);
  order.insert(order.begin() + target, source);
  return transpose(b, x, order);
}

Value* swap_axes(Builder& b, Value* x, int64_t first, int64_t second) {
  Ints order = identity_order(x->rank());
  std::swap(order[normalize_axis(first, x->rank())], order[normalize_axis(second, x->rank())]);
  return transpose(b, x, order);
}

Value* slice(Builder& b, Value* x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  if (start == 0 && end == kOpenEnd && step == 1) return x;
  return b.op("Slice", {x, b.ints({start}), b.ints({end}), b.ints({axis}), step == 1 ? nullptr : b.ints({step})});
}

Value* slice_between(Builder& b, Value* x, int64_t axis, Value* start, Value* end) {
  return b.op("Slice", {x, int_vector(b, {start}), int_vector(b, {end}), b.ints({axis})});
}

Value* reverse(Builder& b, Value* x, int64_t axis) { return slice(b, x, axis, -1, -kOpenEnd, -1); }
Value* gather(Builder& b, Value* x, Value* indices, int64_t axis) {
  return b.op("Gather", {x, indices}, {{"axis", axis}});
}
Value* element(Builder& b, Value* x, int64_t axis, int64_t index) { return gather(b, x, b.integer(index), axis); }

Value* concat(Builder& b, const Values& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : b.op("Concat", parts, {{"axis", axis}});
}

Value* stack(Builder& b, const Values& parts, int64_t axis) {
  Values widened;
  for (Value* part : parts) widened.push_back(unsqueeze(b, part, {axis}));
  return concat(b, widened, axis);
}

Values split_evenly(Builder& b, Value* x, int64_t axis, int64_t count) {
  require(count > 0, "the number of pieces must be positive, but is {}", count);
  Value* size = div(b, add(b, axis_size(b, x, axis), b.integer(count - 1)), b.integer(count));
  Values pieces;
  for (int64_t i = 0; i < count; ++i)
    pieces.push_back(slice_between(b, x, axis, mul(b, size, b.integer(i)), mul(b, size, b.integer(i + 1))));
  return pieces;
}

Values split(Builder& b, Value* x, int64_t axis, Value* sizes, int64_t count) {
  sizes = reshape(b, cast(b, sizes, DType::i64), Ints{count});
  Value *total = axis_size(b, x, axis), *start = b.integer(0);
  Values pieces;
  for (int64_t i = 0; i < count; ++i) {
    Value* end = add(b, start, piece_size(b, sizes, i, total));
    pieces.push_back(slice_between(b, x, axis, std::exchange(start, end), end));
  }
  if (start->constant() && total->constant())
    require(identical(*start->constant(), *total->constant()),
            "the pieces' sizes add up to {}, but the axis has size {}", start->constant()->get_int(0),
            total->constant()->get_int(0));
  return pieces;
}

Value* expand(Builder& b, Value* x, Value* shape) { return b.op("Expand", {x, shape}); }
Value* fill(Builder& b, Value* shape, DType dtype, double value) { return expand(b, b.scalar(dtype, value), shape); }
Value* fill_like(Builder& b, Value* x, double value) { return fill(b, shape_of(b, x), x->dtype(), value); }
Value* iota(Builder& b, Value* count) {
  return b.op("Range", {scalar_like(b, count, 0), count, scalar_like(b, count, 1)});
}

Value* reduce(Builder& b, std::string_view op, Value* x, const Ints& axes, bool keep_dims) {
  return axes.empty() ? x : b.op(op, {x, b.ints(axes)}, {{"keep_dims", keep_dims}});
}

}  // namespace treadle::core
