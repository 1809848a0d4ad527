#include "ragged/masks.h"

#include <algorithm>

#include "ops/compose.h"
#include "ops/quantize.h"

namespace treadle::core::ragged {

Masks::Masks(Graph& graph, const Dim& rows) : graph_(graph), rows_(rows) {
  for (Value* input : graph.params()) origins_.note(input);
}

Value* Masks::sizes(Builder& b, const Dims& dims) const {
  Type type(DType::i64, {std::ssize(dims)});
  type.contents = dims;
  return sizes_like(b, type, origins_);
}

Value* Masks::lengths(Builder& b, const Dim& size) {
  const int64_t index = std::ranges::find(wanted_, size) - wanted_.begin();
  if (index < std::ssize(wanted_)) return lengths_[index];
  if (!input_) input_ = graph_.add_param(Type(DType::i32, {Dim::symbol(), rows_}));
  wanted_.push_back(size);
  return lengths_.emplace_back(gather(b, input_, b.integer(index), 0));
}

Value* Masks::valid(Builder& b, const Dims& dims, size_t axis) {
  Dims down(dims.size(), 1);
  Dims along(dims.size(), 1);
  const size_t row_axis = std::ranges::find(dims, rows_) - dims.begin();
  down[row_axis] = rows_;
  along[axis] = dims[axis];
  Dims shape = along;
  shape[row_axis] = rows_;
  for (const auto& [known, mask] : valid_)
    if (known == shape) return mask;
  // A Range would have max(size, 0) elements, which the shape rules cannot tell from the size.
  Value* counts = b.op(op::CumSum, {fill(b, sizes(b, along), DType::i32, 1), b.integer(static_cast<int64_t>(axis))});
  Value* mask = b.op(op::LessOrEqual, {counts, reshape(b, lengths(b, dims[axis]), sizes(b, down))});
  return valid_.emplace_back(shape, mask).second;
}

Value* Masks::filled(Builder& b, Value* x, const Layout& layout, const std::vector<int>& axes, double fill) {
  // The inputs come padded with zeros.
  if (!x->producer() && fill == 0) return x;
  Value*& result = filled_[{x, axes, fill}];
  if (result) return result;
  // Filling the bytes leaves the Dequantize next to its reader, which can then run on integers.
  const Node* source = fill == 0 ? x->producer(op::Dequantize) : nullptr;
  if (const std::optional<Quantization> q = source ? Quantization::of(*source) : std::nullopt) {
    Values inputs = source->inputs();
    inputs[0] = filled(b, inputs[0], layout, axes, q->fp8 ? 0 : q->zero_point);
    return result = b.copy(*source, inputs).output();
  }
  const Dims dims = unmerged(layout, rows_);
  Value* mask = nullptr;
  size_t position = 0;
  for (int axis = 0; axis < std::ssize(layout); ++axis) {
    for (const Dim& factor : unmerged({layout[axis]}, rows_)) {
      if (std::ranges::count(axes, axis) > 0 && !factor.is_constant()) {
        Value* own = valid(b, dims, position);
        mask = mask ? b.op(op::And, {mask, own}) : own;
      }
      ++position;
    }
  }
  const bool is_merged = dims != x->dims();
  result = where(b, mask, is_merged ? reshape(b, x, sizes(b, dims)) : x, scalar_like(b, x, fill));
  if (is_merged) result = reshape(b, result, sizes(b, x->dims()));
  return result;
}

}  // namespace treadle::core::ragged
