#pragma once

#include <functional>
#include <optional>

#include "ir/inference.h"
#include "ops/strided.h"

// What shape rules share: carrying the symbolic contents of small integer tensors, and reading size inputs.
namespace treadle::core {

// The shape of a type that may carry contents: an integer or bool one that is fixed and small.
std::optional<Shape> small_shape(const Type& type);

// Gives `type`, if it may carry contents, element(i) for each of its elements. It gets none if one is missing,
// overflows, or could wrap in its dtype.
void set_contents(Type& type, const std::function<std::optional<Dim>(int64_t)>& element);

// Gives `to` the contents of `from`, if there are any, as copy_strided would move them.
void move_contents(const Type& from, const StridedRead& read, Type& to);
// The contents of `from`, if there are any, broadcast to the shape of `to`.
std::optional<Dims> broadcast_contents(const Type& from, const Type& to);

// The broadcast of all inputs' shapes, in `dtype`.
Type broadcast_type(Inference& in, DType dtype);

// Requires that an input be an integer vector (or scalar), and gives its length if that is a constant.
std::optional<int> vector_length(Inference& in, int input);

Dims fresh_dims(int rank);
// A type with a fresh symbol for each size, or with no rank.
Type unsized_type(DType dtype, std::optional<int> rank);

}  // namespace treadle::core
