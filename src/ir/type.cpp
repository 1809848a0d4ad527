#include "ir/type.h"

#include <algorithm>

namespace treadle::core {

Type Type::of_constant(const Tensor& tensor) {
  Type type(tensor.dtype, to_dims(tensor.shape));
  type.constant = tensor;
  if (!is_float(tensor.dtype) && tensor.count() <= kSmallTensor) {
    const Ints values = tensor.ints();
    const bool fits =
        tensor.dtype != DType::u64 || std::all_of(values.begin(), values.end(), [](auto v) { return v >= 0; });
    if (fits) type.contents = Dims(values.begin(), values.end());
  }
  return type;
}

const Dims& Type::dims() const {
  require(has_rank(), "a tensor's rank must be known here, and is not; give the inputs' shapes with --shape");
  return *shape;
}

std::optional<Shape> Type::fixed_shape() const {
  if (!shape || is_list) return std::nullopt;
  Shape fixed;
  for (const Dim& dim : *shape) {
    if (!dim.is_constant()) return std::nullopt;
    fixed.push_back(dim.value());
  }
  return fixed;
}

Type Type::without_value() const {
  Type type = *this;
  type.contents.reset();
  type.constant = {};
  return type;
}

Type join(const Type& a, const Type& b) {
  require(a.dtype == b.dtype && a.is_list == b.is_list, "a value may be either {} or {}; the types must agree", a, b);
  if (a.is_blank || b.is_blank) return a.is_blank ? b : a;
  if (a.constant && b.constant && identical(a.constant, b.constant)) return a;
  Type type = a.without_value();
  if (a.shape == b.shape) {
    if (a.contents == b.contents) type.contents = a.contents;
  } else if (a.has_rank() && b.has_rank() && a.rank() == b.rank()) {
    for (int axis = 0; axis < a.rank(); ++axis)
      if (a.dim(axis) != b.dim(axis)) (*type.shape)[axis] = a.is_list ? Dim(Type::kVaries) : Dim::symbol();
  } else {
    type.shape.reset();
  }
  return type;
}

std::string to_string(const Type& type) {
  const std::string shape = type.shape ? to_string(*type.shape) : "[...]";
  return fmt::format("{}{}{}", type.is_list ? "list of " : "", type.dtype, shape);
}

}  // namespace treadle::core
