#pragma once

#include <limits>

#include "ir/builder.h"

// Short spellings of common nodes, and ops that are compositions of others. Axes may be negative. Unless it says
// otherwise, a helper works on a value whose rank is unknown. One that has nothing to do may return its input.
namespace treadle::core {

// A slice's end that lies past every size; its negation lies before every start, for negative steps.
inline constexpr int64_t kOpenEnd = std::numeric_limits<int64_t>::max();

// Arithmetic with broadcasting. A number takes the dtype of `x`.
Value* add(Builder& b, Value* x, Value* y);
Value* sub(Builder& b, Value* x, Value* y);
Value* mul(Builder& b, Value* x, Value* y);
Value* div(Builder& b, Value* x, Value* y);
Value* add(Builder& b, Value* x, double y);
Value* sub(Builder& b, Value* x, double y);
Value* mul(Builder& b, Value* x, double y);
Value* div(Builder& b, Value* x, double y);
Value* clamp(Builder& b, Value* x, Value* low, Value* high);  // either bound may be null
Value* where(Builder& b, Value* condition, Value* x, Value* y);
Value* cast(Builder& b, Value* x, DType to);
Value* scalar_like(Builder& b, const Value* x, double value);

// Sizes, as int64.
Value* shape_of(Builder& b, Value* x);
Value* rank_of(Builder& b, Value* x);                                             // rank 0
Value* axis_size(Builder& b, Value* x, int64_t axis);                             // rank 0
Value* axis_sizes(Builder& b, Value* x, int64_t first, int64_t last = kOpenEnd);  // rank 1: axes [first, last)
Value* element_count(Builder& b, Value* x);                                       // rank 0
// Joins integer scalars and vectors into one int64 vector.
Value* int_vector(Builder& b, const Values& parts);

Value* reshape(Builder& b, Value* x, Value* shape);  // one size may be -1; a 0 is a size
Value* reshape(Builder& b, Value* x, const Ints& shape);
Value* squeeze(Builder& b, Value* x, const Ints& axes);
Value* unsqueeze(Builder& b, Value* x, const Ints& axes);
// To a matrix whose columns are the axes from `axis` on. Right for empty tensors too.
Value* flatten(Builder& b, Value* x, int64_t axis);
// Replaces one axis by `sizes`, integer scalars or vectors of which one element may be -1.
Value* split_axis(Builder& b, Value* x, int64_t axis, const Values& sizes);
// Replaces `axis` and the one after it by their product.
Value* merge_axes(Builder& b, Value* x, int64_t axis);
Value* transpose(Builder& b, Value* x, const Ints& perm);
// Needs the rank, unless the axis comes from or goes to either end.
Value* move_axis(Builder& b, Value* x, int64_t from, int64_t to);
Value* swap_axes(Builder& b, Value* x, int64_t first, int64_t second);  // needs the rank

// Along one axis, clamped as by the Slice op. A Value is an integer with one element.
Value* slice(Builder& b, Value* x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
Value* slice_between(Builder& b, Value* x, int64_t axis, Value* start, Value* end);
Value* reverse(Builder& b, Value* x, int64_t axis);
Value* gather(Builder& b, Value* x, Value* indices, int64_t axis);
Value* element(Builder& b, Value* x, int64_t axis, int64_t index);  // drops the axis
Value* concat(Builder& b, const Values& parts, int64_t axis);
Value* stack(Builder& b, const Values& parts, int64_t axis);  // along a new axis
// Into pieces of ceil(size / count), the last being what is left.
Values split_evenly(Builder& b, Value* x, int64_t axis, int64_t count);
// `sizes` is an integer vector of `count` elements, of which one, if constant, may be -1.
Values split(Builder& b, Value* x, int64_t axis, Value* sizes, int64_t count);

Value* expand(Builder& b, Value* x, Value* shape);
Value* fill(Builder& b, Value* shape, DType dtype, double value);
Value* fill_like(Builder& b, Value* x, double value);
Value* iota(Builder& b, Value* count);  // 0, 1, ..., count - 1, in the dtype of the scalar `count`
// `op` is ReduceSum, ReduceMean, ReduceMax, ReduceMin or ReduceProd.
Value* reduce(Builder& b, std::string_view op, Value* x, const Ints& axes, bool keep_dims);

// A new `axis` of `depth` elements, holding the scalar `on` at each index and `off` elsewhere. An index outside
// [0, depth) selects nothing.
Value* one_hot(Builder& b, Value* indices, Value* depth, Value* on, Value* off, int64_t axis);

// How channels divide: into (row in block, column in block, channel), as in TensorFlow and ONNX's DCR, or into
// (channel, row, column), as in PyTorch's pixel shuffle and ONNX's CRD.
enum class BlockOrder : uint8_t { channel_last, channel_first };
// Both take [N, C, H, W].
Value* depth_to_space(Builder& b, Value* x, int64_t block, BlockOrder order = BlockOrder::channel_last);
Value* space_to_depth(Builder& b, Value* x, int64_t block, BlockOrder order = BlockOrder::channel_last);

// Shapes a vector so that it broadcasts along `axis` of `x`.
Value* along_axis(Builder& b, Value* vector, Value* x, int64_t axis);

// One element per channel; scale and bias may be null.
struct NormStatistics {
  Value *scale, *bias, *mean, *variance;
  double epsilon;
};
// (x - mean) / sqrt(variance + epsilon) * scale + bias along `axis`, as one Mul and one Add by vectors.
Value* batch_norm(Builder& b, Value* x, int64_t axis, const NormStatistics& statistics);
// Normalises [N, C, ...] over each of `groups` runs of channels (an integer scalar; C for an instance norm), then
// applies the per-channel scale and bias, which may be null.
Value* group_norm(Builder& b, Value* x, Value* groups, Value* scale, Value* bias, double epsilon);

// NumPy's einsum, as transposes, sums and matrix products. A term with an ellipsis needs its rank.
Value* einsum(Builder& b, std::string_view equation, const Values& operands);

}  // namespace treadle::core
