// The layers of compose.h, which are compositions of several ops.

#include "ops/compose.h"
#include "ops/group_norm.h"

namespace treadle::core {
namespace {

Value* block_size(Builder& b, int64_t block) {
  require(block > 0 && block <= kMaxDimension, "the block size must be positive, but is {}", block);
  return b.integer(block);
}

}  // namespace

Value* one_hot(Builder& b, Value* indices, Value* depth, Value* on, Value* off, int64_t axis) {
  Value* column = unsqueeze(b, cast(b, indices, DType::i64), {axis});
  return where(b, b.op("Equal", {column, along_axis(b, iota(b, cast(b, depth, DType::i64)), column, axis)}), on, off);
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

Value* along_axis(Builder& b, Value* vector, Value* x, int64_t axis) {
  if (x->type.has_rank()) axis = normalize_axis(axis, x->rank()) - x->rank();
  if (axis == -1) return vector;
  Value* trailing = axis < 0 ? b.integer(-1 - axis) : sub(b, rank_of(b, x), b.integer(axis + 1));
  return b.op("Unsqueeze", {vector, add(b, iota(b, trailing), 1.0)});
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
  const int64_t count = groups->constant() ? groups->constant()->get_int(0) : 0;
  require(!groups->constant() || count > 0, "the number of groups must be positive, but is {}", count);
  return b.op(op::GroupNorm, {x, scale, bias}, {{"groups", count}, {"epsilon", epsilon}});
}

}  // namespace treadle::core
