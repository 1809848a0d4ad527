#pragma once

#include <array>

#include "ir/operands.h"
#include "ops/sizes.h"

// For kernels that read an operand where it lies, with no copy for the Transposes and Slices before it.
namespace treadle::core::lower {

// Offsets and strides count elements.
struct StridedView {
  Value* base = nullptr;
  Dim offset;
  Dims sizes, strides;
  std::vector<SizeCheck> checks;  // of the nodes that it stands for

  static StridedView dense(Value* value);
  // Through as many views, Transposes, Slices, Expands and Gathers of one index as strides can express.
  static StridedView of(Value* value);
  // The same if its rows are dense or repeat one element, and otherwise dense().
  static StridedView with_dense_rows(Value* value);
  // The same if its rows are dense and each starts at a multiple of `alignment` elements, and otherwise dense().
  static StridedView with_aligned_rows(Value* value, int64_t alignment);
};

// Whether StridedView::of can look through this node.
bool is_strided_move(const Node& node);

// A lowered op takes its views of rank 4 as a size input, the layout, and their checks as the input after it.
struct Layout {
  Value *views, *checks;

  // An absent operand has no base.
  static Layout encode(Builder& b, const SymbolOrigins& origins, std::span<const StridedView> views);
  // For a shape rule: makes the checks, and gives the views' sizes.
  static std::vector<Dims> sizes(Inference& in, int layout_input);
  static Dim size(const Node& node, int layout_input, int operand, int axis);
};

// A view at run time. An axis of size 1 has a stride of 0, so that it broadcasts.
struct StridedOperand {
  void* data = nullptr;  // of the first element; null if it is absent
  DType dtype = DType::f32;
  std::array<int64_t, 4> sizes{}, strides{};

  // Input `operand`, as the layout's view of that number.
  static StridedOperand of(const Operands& call, int layout_input, int operand);
  // A tensor of rank 4 or less.
  static StridedOperand of(const View& dense);

  template <class T>
  T* row(int64_t batch, int64_t head, int64_t index) const {
    return static_cast<T*>(data) + batch * strides[0] + head * strides[1] + index * strides[2];
  }
};

}  // namespace treadle::core::lower
