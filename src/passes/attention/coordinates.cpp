#include "passes/attention/coordinates.h"

#include <algorithm>

#include "passes/values.h"

namespace treadle::core::passes {
namespace {

// Keeps every sum of indices far from overflow, and the reading of a mask short.
constexpr int64_t kLargestFactor = 1 << 10;
constexpr int kDeepest = 12;

// Whether `own` is 1 only where `size` is too, given that it broadcasts to `size`.
bool never_repeats(const Dim& own, const Dim& size) {
  return own == size || own.lower_bound() > 1 || (own.upper_bound() > 1 && own == min(size, own.upper_bound()));
}

std::optional<Coordinates> before_slice(const Node& slice, Coordinates coordinates) {
  const std::optional<Dims>& starts = slice.input(1)->type.contents;
  const auto axes = constant_ints(slice.input(3));
  if (!starts || (slice.input(3) && !axes) || (slice.input(4) && splat_of(slice.input(4)) != 1.0)) return std::nullopt;
  for (int i = 0; i < std::ssize(*starts); ++i) {
    const int axis = normalize_axis(axes ? (*axes)[i] : i, slice.output()->rank());
    const Dim& start = (*starts)[i];
    if (start.lower_bound() < 0 || start.lower_bound() > kMaxDimension) return std::nullopt;
    coordinates[axis].index.offset = coordinates[axis].index.offset + start;
    coordinates[axis].is_whole &= slice.input(0)->dims()[axis] == slice.output()->dims()[axis];
  }
  return coordinates;
}

std::optional<Affine> exact_index(const Coordinate& coordinate) {
  return coordinate.is_exact ? std::optional(coordinate.index) : std::nullopt;
}

std::optional<Affine> affine_constant(const Tensor& constant, const Coordinates& coordinates) {
  if (constant.count() == 0) return std::nullopt;
  const Ints numbers = constant.ints();
  if (std::ranges::any_of(numbers, [](int64_t number) { return number < -kMaxDimension || number > kMaxDimension; }))
    return std::nullopt;
  const Shape strides = constant.shape.strides();
  Affine value{numbers[0]};
  Ints steps(constant.rank());
  for (int axis = 0; axis < constant.rank(); ++axis) {
    if (constant.shape[axis] > 1) steps[axis] = numbers[strides[axis]] - numbers[0];
    if (steps[axis] != 0 && (!coordinates[axis].is_exact || std::abs(steps[axis]) > kLargestFactor))
      return std::nullopt;
    value = value.plus(coordinates[axis].index, steps[axis]);
  }
  Shape index(Ints(constant.rank()));
  for (const int64_t number : numbers) {
    int64_t expected = numbers[0];
    for (int axis = 0; axis < constant.rank(); ++axis) expected += index[axis] * steps[axis];
    if (number != expected) return std::nullopt;
    advance(index, constant.shape);
  }
  return value;
}

std::optional<Affine> read_affine(const Value* value, const Coordinates& coordinates, int depth) {
  if (!is_index_type(value->dtype()) || depth == kDeepest) return std::nullopt;
  if (value->constant()) return affine_constant(*value->constant(), coordinates);
  if (const auto size = contents_of(value)) return Affine{*size};
  const Node* node = value->producer();
  if (!node) return std::nullopt;
  if (const auto before = coordinates_before(*node, coordinates))
    return read_affine(node->input(0), *before, depth + 1);
  if (node->is(op::Range)) {
    const auto start = contents_of(node->input(0));
    const auto index = exact_index(coordinates[0]);
    if (!start || !index || scalar_of(node->input(2)) != 1.0) return std::nullopt;
    return Affine{*start}.plus(*index, 1);
  }
  if (!node->is_any({op::Cast, op::Neg, op::Add, op::Sub})) return std::nullopt;
  Affine sum;
  for (size_t i = 0; i < node->inputs().size(); ++i) {
    const Value* input = node->input(i);
    const auto term = read_affine(input, broadcast_coordinates(coordinates, value->dims(), input), depth + 1);
    if (!term) return std::nullopt;
    sum = sum.plus(*term, node->is(op::Neg) || (node->is(op::Sub) && i == 1) ? -1 : 1);
  }
  return sum;
}

}  // namespace

Affine Affine::plus(const Affine& other, int64_t factor) const {
  Affine sum{offset + other.offset * factor, steps};
  for (size_t axis = 0; axis < steps.size(); ++axis) sum.steps[axis] += other.steps[axis] * factor;
  return sum;
}

Affine Affine::along(int axis) {
  Affine index;
  index.steps[axis] = 1;
  return index;
}

Coordinates broadcast_coordinates(const Coordinates& coordinates, const Dims& dims, const Value* operand) {
  Coordinates result(coordinates.end() - operand->rank(), coordinates.end());
  for (int axis = 0; axis < operand->rank(); ++axis) {
    const Dim& own = operand->dims()[axis];
    if (own == 1) {
      result[axis] = {};
    } else {
      result[axis].is_exact &= never_repeats(own, dims[dims.size() - operand->rank() + axis]);
    }
  }
  return result;
}

std::optional<Coordinates> coordinates_before(const Node& node, const Coordinates& coordinates) {
  const Value *from = node.input(0), *to = node.output();
  if (!from || !is_tensor_with_rank(from) || node.is_dynamic) return std::nullopt;
  if (node.is(op::Slice)) return before_slice(node, coordinates);
  if (node.is_any({op::Expand, op::Tile}) && before_broadcast(to) == from)
    return broadcast_coordinates(coordinates, to->dims(), from);
  if (!only_rearranges(node)) return std::nullopt;
  Coordinates before(from->rank());
  for (int axis = 0; axis < to->rank(); ++axis) {
    if (to->dims()[axis] == 1) continue;
    const auto source = axis_before(node, axis);
    if (!source) return std::nullopt;
    before[*source] = coordinates[axis];
  }
  return before;
}

std::optional<Affine> affine_value(const Value* integers, const Coordinates& coordinates) {
  return read_affine(integers, coordinates, 0);
}

std::optional<Dims> placed_dims(const Value* value, const Coordinates& coordinates) {
  Dims dims(4, 1);
  int place = 0;
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (value->dims()[axis] == 1) continue;
    while (place < 4 && coordinates[axis].index != Affine::along(place)) ++place;
    if (place == 4 || !coordinates[axis].is_whole) return std::nullopt;
    dims[place++] = value->dims()[axis];
  }
  return dims;
}

}  // namespace treadle::core::passes
