// The layers of compose.h, which are compositions of several ops.

#include <numeric>

#include "ops/compose.h"

namespace treadle {
namespace {

// Shapes a vector so that it broadcasts along an axis that is counted from the end.
Value* with_trailing_axes(Builder& b, Value* vector, int64_t negative_axis) {
  require(negative_axis >= -kMaxRank, "the axis {} is out of range", negative_axis);
  Ints axes(-1 - negative_axis);
  std::iota(axes.begin(), axes.end(), 1);
  return unsqueeze(b, vector, axes);
}

Value* block_size(Builder& b, int64_t block) {
  require(block > 0 && block <= kMaxDimension, "the block size must be positive, but is {}", block);
  return b.integer(block);
}

}  // namespace

Value* one_hot(Builder& b, Value* indices, Value* depth, Value* on, Value* off, int64_t axis) {
  if (axis >= 0) axis = normalize_axis(axis, indices->rank() + 1) - indices->rank() - 1;
  Value* positions = with_trailing_axes(b, iota(b, cast(b, depth, DType::i64)), axis);
  return where(b, b.op("Equal", {unsqueeze(b, cast(b, indices, DType::i64), {axis}), positions}), on, off);
}

Value* depth_to_space(Builder& b, Value* x, int64_t block, BlockOrder order) {
  Value *side = block_size(b, block), *rest = b.integer(-1);
  Value* blocks = order == BlockOrder::channel_last
                      ? transpose(b, split_axis(b, x, 1, {side, side, rest}), {0, 3, 4, 1, 5, 2})
                      : transpose(b, split_axis(b, x, 1, {rest, side, side}), {0, 1, 4, 2, 5, 3});
  return merge_axes(b, merge_axes(b, blocks, 4), 2);
}

Value* space_to_depth(Builder& b, Value* x, int64_t block, BlockOrder order) {
  const Values sizes{b.integer(-1), block_size(b, block)};
  Value* blocks = split_axis(b, split_axis(b, x, 3, sizes), 2, sizes);
  blocks = transpose(b, blocks, order == BlockOrder::channel_last ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4});
  return merge_axes(b, merge_axes(b, blocks, 1), 1);
}

Value* along_axis(Builder& b, Value* vector, const Value* x, int64_t axis) {
  return with_trailing_axes(b, vector, axis < 0 ? axis : normalize_axis(axis, x->rank()) - x->rank());
}

Value* batch_norm(Builder& b, Value* x, int64_t axis, const NormStatistics& statistics) {
  const auto wide = [&](Value* value) { return cast(b, value, x->dtype() == DType::f64 ? DType::f64 : DType::f32); };
  Value* factor = b.op("Rsqrt", {add(b, wide(statistics.variance), statistics.epsilon)});
  if (statistics.scale) factor = mul(b, factor, wide(statistics.scale));
  Value* offset = mul(b, wide(statistics.mean), factor);
  offset = statistics.bias ? sub(b, wide(statistics.bias), offset) : b.op("Neg", {offset});
  const auto per_channel = [&](Value* vector) { return along_axis(b, cast(b, vector, x->dtype()), x, axis); };
  return add(b, mul(b, x, per_channel(factor)), per_channel(offset));
}

Value* group_norm(Builder& b, Value* x, Value* groups, Value* scale, Value* bias, double epsilon) {
  const bool is_instance_norm = x->rank() > 2 && groups->type.contents == Dims{x->type.dim(1)};
  Value* grouped = is_instance_norm ? x : split_axis(b, x, 1, {groups, b.integer(-1)});
  Value* y = b.op("LayerNorm", {grouped}, {{"axis", 2}, {"epsilon", epsilon}});
  if (!is_instance_norm) y = merge_axes(b, y, 1);
  if (scale) y = mul(b, y, along_axis(b, scale, x, 1));
  return bias ? add(b, y, along_axis(b, bias, x, 1)) : y;
}

}  // namespace treadle
