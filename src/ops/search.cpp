#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/lanes.h"

namespace treadle::core {
namespace {

void infer_top_k(Inference& inference) {
  inference.require_integer(1);
  const auto& contents = inference.contents(1);
  if (contents) require(contents->size() == 1, "k is {}; expected one number", *contents);
  const auto k_shape = inference.in(1).fixed_shape();
  if (k_shape) require(k_shape->count() == 1, "k has shape {}; expected one number", *k_shape);

  Type values = inference.in(0).without_value();
  if (values.has_rank()) {
    const int axis = normalize_axis(inference.attrs().integer("axis"), values.rank());
    const Dim k = contents ? contents->front() : Inference::fresh();
    Dim& size = (*values.shape)[axis];
    inference.require_at_least(k, 0, "k is {}; it cannot be negative", k);
    inference.require_at_least(size, k, "k is {} but axis {} has only {} elements", k, axis, size);
    size = k;
  }
  inference.set(0, values);
  values.dtype = DType::i64;
  inference.set(1, values);
}

void top_k(Operands& operands) {
  const View& x = operands.in(0);
  const int64_t axis = operands.attrs().integer("axis");
  const bool largest = operands.attrs().flag("largest");
  const Lanes from(x.shape, axis), to(operands.out().shape, axis);
  std::vector<long double> keys(from.size);
  Ints order(from.size);
  for (int64_t lane = 0; lane < from.count; ++lane) {
    for (int64_t i = 0; i < from.size; ++i) keys[i] = exact_element(x, from.offset(lane, i));
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + to.size, order.end(), [&](int64_t a, int64_t b) {
      if (sorts_before(keys[a], keys[b])) return !largest;
      return sorts_before(keys[b], keys[a]) ? largest : a < b;
    });
    for (int64_t i = 0; i < to.size; ++i) {
      copy_element(x, from.offset(lane, order[i]), operands.out(0), to.offset(lane, i));
      operands.out(1).set_int(to.offset(lane, i), order[i]);
    }
  }
}

void infer_non_zero(Inference& inference) {
  const Type& x = inference.in(0);
  inference.set(Type(DType::i64, {x.has_rank() ? Dim(x.rank()) : Inference::fresh(), Inference::fresh()}));
}

void non_zero(Operands& operands) {
  const View& x = operands.in(0);
  Ints found;
  for (int64_t i = 0, count = x.count(); i < count; ++i) {
    if (x.get(i) != 0) found.push_back(i);
  }
  const int64_t count = std::ssize(found);
  const View& y = operands.allocate(0, {x.rank(), count});
  for (int64_t i = 0; i < count; ++i) {
    int64_t rest = found[i];
    for (int axis = x.rank() - 1; axis >= 0; rest /= x.shape[axis--]) y.set_int(axis * count + i, rest % x.shape[axis]);
  }
}

constexpr int64_t kNoAxis = std::numeric_limits<int64_t>::max();

void infer_unique(Inference& inference) {
  const Type& x = inference.in(0);
  const int64_t axis = inference.attrs().integer("axis");
  const Dim distinct = Inference::fresh();
  Type values = axis == kNoAxis ? Type(x.dtype, {distinct}) : x.without_value();
  Dim total = Inference::fresh();
  if (x.has_rank()) total = axis == kNoAxis ? product(x.dims()) : x.dim(axis);
  if (x.has_rank() && axis != kNoAxis) (*values.shape)[normalize_axis(axis, x.rank())] = distinct;
  inference.set(0, values);
  inference.set(1, Type(DType::i64, {distinct}));
  inference.set(2, Type(DType::i64, {total}));
  inference.set(3, Type(DType::i64, {distinct}));
}

// The indices of equal slices, each group in ascending order, and the groups in the order of their values.
std::vector<Ints> group_slices(const View& x, const Lanes& lanes) {
  const auto before = [&](int64_t a, int64_t b) {
    for (int64_t lane = 0; lane < lanes.count; ++lane) {
      const long double p = exact_element(x, lanes.offset(lane, a)), q = exact_element(x, lanes.offset(lane, b));
      if (sorts_before(p, q) || sorts_before(q, p)) return sorts_before(p, q);
    }
    return false;
  };
  std::map<int64_t, Ints, decltype(before)> by_value(before);
  for (int64_t i = 0; i < lanes.size; ++i) by_value[i].push_back(i);
  std::vector<Ints> groups;
  for (auto& [first, members] : by_value) groups.push_back(std::move(members));
  return groups;
}

void unique(Operands& operands) {
  const View& x = operands.in(0);
  const bool is_flat = operands.attrs().integer("axis") == kNoAxis;
  const int axis = is_flat ? 0 : normalize_axis(operands.attrs().integer("axis"), x.rank());
  Shape shape = is_flat ? Shape{x.count()} : x.shape;
  const Lanes from(shape, axis);
  std::vector<Ints> groups = group_slices(x, from);
  if (!operands.attrs().flag("sorted")) std::sort(groups.begin(), groups.end());

  const int64_t count = shape[axis] = std::ssize(groups);
  const Lanes to(shape, axis);
  const View values = operands.allocate(0, shape), firsts = operands.allocate(1, {count});
  const View inverse = operands.allocate(2, {from.size}), counts = operands.allocate(3, {count});
  for (int64_t g = 0; g < count; ++g) {
    for (int64_t lane = 0; lane < to.count; ++lane) {
      copy_element(x, from.offset(lane, groups[g].front()), values, to.offset(lane, g));
    }
    firsts.set_int(g, groups[g].front());
    for (const int64_t member : groups[g]) inverse.set_int(member, g);
    counts.set_int(g, std::ssize(groups[g]));
  }
}

void map_top_k_axes(AxisMapping& mapping) {
  mapping.pass_except({mapping.axis_attribute("axis")}, {});
  mapping.layouts = AxisMapping::Layouts::any;
}

const OpRegistration kOps{
    // TopK(x, k){axis, largest}: the values, most extreme first, and their int64 indices. Equal values keep their
    // order, and NaN counts as the largest.
    {.name = "TopK",
     .min_inputs = 2,
     .max_inputs = 2,
     .attrs = {{"axis", -1}, {"largest", true}},
     .size_inputs = input_mask(1),
     .infer = infer_top_k,
     .reference = top_k,
     .map_axes = map_top_k_axes},
    // NonZero(x): int64 [rank, count], the indices of the elements that are not zero, in row-major order.
    {.name = "NonZero", .traits = kSizesItself, .infer = infer_non_zero, .reference = non_zero},
    // Unique(x){axis, sorted}: the distinct slices along `axis` (by default, the distinct elements), in ascending
    // order or as first met; then, as int64, where each is first met, which of them each slice of x is, and their
    // counts.
    {.name = "Unique",
     .attrs = {{"axis", kNoAxis}, {"sorted", true}},
     .traits = kSizesItself,
     .infer = infer_unique,
     .reference = unique},
};

}  // namespace
}  // namespace treadle::core
