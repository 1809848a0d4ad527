// What shape rules call.
#include "ir/inference.h"

#include <algorithm>

#include "ir/polynomial.h"

namespace treadle::core {
namespace {

Truth holds(const SizeCheck& check) {
  if (check.kind == SizeCheck::kEqual) return equal(check.a, check.b);
  if (check.kind == SizeCheck::kAtLeast) return at_least(check.a, check.b);
  if (check.a == check.b || check.a == 1 || check.b == 1) return Truth::yes;
  const auto differ = [](const Dim& a, const Dim& b) { return equal(a, b) == Truth::no; };
  return differ(check.a, check.b) && differ(check.a, 1) && differ(check.b, 1) ? Truth::no : Truth::unknown;
}

}  // namespace

const Type& Inference::in(int input) const {
  require(has(input), "input {} is missing", input);
  return *inputs_[input];
}

bool Inference::ranks_known() const {
  return std::all_of(inputs_.begin(), inputs_.end(),
                     [](const Type* type) { return !type || type->is_list || type->has_rank(); });
}

Dims Inference::dims(int input, int rank) {
  const Type& type = in(input);
  if (!type.has_rank()) {
    Dims dims(rank);
    std::generate(dims.begin(), dims.end(), fresh);
    return dims;
  }
  require(type.rank() == rank, "input {} must have rank {}, but has rank {}", input, rank, type.rank());
  return type.dims();
}

std::optional<Ints> Inference::ints(int input) const {
  const Type& type = in(input);
  return type.constant ? std::optional(type.constant.ints()) : std::nullopt;
}

std::optional<Dims> Inference::sizes(int input) {
  const Type& type = in(input);
  const std::optional<Shape> shape = type.fixed_shape();
  if (!shape) return std::nullopt;
  if (type.contents) return type.contents;
  require(shape->count() <= kSmallTensor, "input {} lists {} sizes, which is more than any tensor has", input,
          shape->count());
  Dims dims(shape->count());
  std::generate(dims.begin(), dims.end(), fresh);
  return dims;
}

void Inference::expect(const SizeCheck& check, fmt::string_view format, fmt::format_args args) {
  const Truth truth = holds(check);
  if (truth == Truth::no) throw_error(format, args);
  if (truth == Truth::unknown) checks_.push_back(check);
}

Dim Inference::unify(const Dim& a, const Dim& b, std::string_view what) {
  require_equal(a, b, "{} must be equal, but are {} and {}", what, a, b);
  // Of two symbols the older is more widely known, and sorts first.
  const int64_t x = Polynomial::weight_of(a), y = Polynomial::weight_of(b);
  return x < y || (x == y && Polynomial::compare(a, b) <= 0) ? a : b;
}

Dims Inference::broadcast(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims dims = a.size() < b.size() ? b : a;
  for (size_t i = 0, offset = dims.size() - shorter.size(); i < shorter.size(); ++i) {
    Dim& dim = dims[offset + i];
    expect({SizeCheck::kBroadcastable, dim, shorter[i]}, "the shapes {} and {} do not broadcast",
           fmt::make_format_args(a, b));
    dim = treadle::core::broadcast(dim, shorter[i]);
  }
  return dims;
}

void Inference::require_float(int input) const {
  require(is_float(dtype(input)), "input {} must hold floats, but holds {}", input, dtype(input));
}

void Inference::require_integer(int input) const {
  require(is_integer(dtype(input)), "input {} must hold integers, but holds {}", input, dtype(input));
}

void Inference::require_same_dtype(int input, int other) const {
  if (has(other))
    require(dtype(input) == dtype(other), "inputs {} and {} must have the same element type, but have {} and {}", input,
            other, dtype(input), dtype(other));
}

void Inference::set(int output, Type type) {
  if (output >= std::ssize(outputs_)) outputs_.resize(output + 1);
  outputs_[output] = std::move(type);
}

}  // namespace treadle::core
