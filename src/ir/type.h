#pragma once

#include <optional>

#include "base/tensor.h"
#include "ir/dim.h"

namespace treadle::core {

// Integer and bool tensors up to this many elements carry symbolic contents, and inference evaluates a node on
// constants if its results are no larger.
inline constexpr int64_t kSmallTensor = 64;

// All that is known about a value before it is computed.
struct Type {
  DType dtype = DType::f32;
  // Absent if the rank is unknown. For a list, the shape of its elements, with kVaries where they may differ.
  std::optional<Dims> shape;
  // The elements, row-major, of a small integer or bool tensor. Inference fills them in for constants.
  std::optional<Dims> contents;
  // The value itself, if known. Inference fills it in from constant contents.
  Tensor constant;
  bool is_list = false;
  // A list with no element written yet, whose shape therefore says nothing.
  bool is_blank = false;

  static constexpr int64_t kVaries = -1;

  Type() = default;
  explicit Type(DType dtype) : dtype(dtype) {}
  Type(DType dtype, Dims dims) : dtype(dtype), shape(std::move(dims)) {}
  static Type of_constant(const Tensor& tensor);

  bool has_rank() const { return shape.has_value(); }
  // These three throw if the rank is unknown. A negative axis counts from the end.
  int rank() const { return static_cast<int>(dims().size()); }
  const Dims& dims() const;
  const Dim& dim(int64_t axis) const { return dims()[normalize_axis(axis, rank())]; }
  std::optional<Shape> fixed_shape() const;  // if every size is a constant
  // The dtype and shape alone.
  Type without_value() const;
};

// The most that holds for a value of either type. Sizes that differ get new symbols. Throws if the dtypes differ.
Type join(const Type& a, const Type& b);

std::string to_string(const Type& type);  // "float32[N, 3]"

}  // namespace treadle::core

TREADLE_FORMATTABLE(treadle::core::Type);
