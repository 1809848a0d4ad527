#include "ops/contents.h"

namespace treadle::core {
namespace {

// Sizes in int32 are taken not to overflow, as the frameworks that compute them so take for granted.
bool fits(const Dim& dim, DType dtype) {
  if (dtype == DType::i64 || (dtype == DType::i32 && !dim.is_constant())) return true;
  if (dtype == DType::u64) return dim.lower_bound() >= 0;
  const int64_t span = dtype == DType::boolean ? 2 : int64_t{1} << (8 * size_of(dtype));
  const int64_t lowest = is_integer(dtype) && !is_unsigned(dtype) ? -span / 2 : 0;
  return dim.lower_bound() >= lowest && dim.upper_bound() < lowest + span;
}

}  // namespace

std::optional<Shape> small_shape(const Type& type) {
  if (is_float(type.dtype) || !type.has_rank() || type.rank() > kMaxRank) return std::nullopt;
  int64_t count = 1;
  for (const Dim& dim : type.dims()) {
    if (!dim.is_constant() || dim.value() < 0 || dim.value() > kSmallTensor) return std::nullopt;
    if ((count *= dim.value()) > kSmallTensor) return std::nullopt;
  }
  return type.fixed_shape();
}

void set_contents(Type& type, const std::function<std::optional<Dim>(int64_t)>& element) {
  const std::optional<Shape> shape = small_shape(type);
  if (!shape) return;
  Dims contents;
  try {
    for (int64_t i = 0; i < shape->count(); ++i) {
      const std::optional<Dim> value = element(i);
      if (!value || !fits(*value, type.dtype)) return;
      contents.push_back(*value);
    }
  } catch (const Error&) {
    return;  // too large or too long for a Dim: the kernel computes it instead
  }
  type.contents = std::move(contents);
}

void move_contents(const Type& from, const StridedRead& read, Type& to) {
  const std::optional<Shape> shape = small_shape(to);
  if (!from.contents || !shape) return;
  to.contents.emplace();
  for (RowWalk row(*shape, {read.strides}); row; row.next())
    for (int64_t i = 0; i < row.length(); ++i) to.contents->push_back((*from.contents)[read.offset + row.at(0, i)]);
}

std::optional<Dims> broadcast_contents(const Type& from, const Type& to) {
  if (!from.contents || !to.has_rank()) return std::nullopt;
  Type result(from.dtype, to.dims());
  move_contents(from, {from.fixed_shape()->broadcast_strides(to.rank())}, result);
  return result.contents;
}

Type broadcast_type(Inference& in, DType dtype) {
  if (!in.ranks_known()) return Type(dtype);
  Dims dims = in.in(0).dims();
  for (int input = 1; input < in.input_count(); ++input) dims = in.broadcast(dims, in.in(input).dims());
  return {dtype, std::move(dims)};
}

std::optional<int> vector_length(Inference& in, int input) {
  in.require_integer(input);
  const Type& type = in.in(input);
  if (!type.has_rank()) return std::nullopt;
  require(type.rank() <= 1, "input {} must be a vector of sizes or axes, but is {}", input, type);
  const Dim length = type.rank() == 0 ? Dim(1) : type.dim(0);
  if (!length.is_constant()) return std::nullopt;
  require(length.value() <= 2 * int64_t{kMaxRank}, "input {} has {} sizes or axes, but the highest rank is {}", input,
          length, kMaxRank);
  return static_cast<int>(length.value());
}

Dims fresh_dims(int rank) {
  Dims dims;
  for (int axis = 0; axis < rank; ++axis) dims.push_back(Inference::fresh());
  return dims;
}

Type unsized_type(DType dtype, std::optional<int> rank) {
  Type type(dtype);
  if (rank) type.shape = fresh_dims(*rank);
  return type;
}

}  // namespace treadle::core
