#include "lower/patches.h"

#include "lower/rewrite.h"
#include "ops/compose.h"
#include "ops/window.h"

namespace treadle::core::lower {
namespace {

// A smaller patch suits a convolution's own loader.
constexpr int64_t kSmallestPatch = 64;
// Rows of a multiple of this many elements load fastest.
constexpr int64_t kDepthMultiple = 8;

bool cuts_patches(const Node& node, int64_t max_channels) {
  const Tensor* weights = node.is(op::Conv) ? node.input(1)->constant() : nullptr;
  if (!weights || weights->dtype != DType::f32 || weights->rank() != 4 || weights->count() == 0) return false;
  const Shape& shape = weights->shape;
  if (shape[1] > max_channels || shape[2] * shape[3] < kSmallestPatch || node.attrs.integer("groups") != 1)
    return false;
  if (!node.checks.empty() || node.is_dynamic || !node.input(0)->type.has_rank()) return false;
  for (const WindowAxis& axis : window_of(node.attrs, {shape[2], shape[3]})) {
    if (axis.stride != axis.size || axis.dilation != 1 || axis.pad_begin + axis.pad_end > 0 ||
        axis.padding != WindowAxis::Padding::given)
      return false;
  }
  return true;
}

void multiply(Node& node) {
  const Tensor& weights = *node.input(1)->constant();
  const int64_t filters = weights.shape[0], depth = weights.count() / filters;
  const int64_t padded = (depth + kDepthMultiple - 1) / kDepthMultiple * kDepthMultiple;
  const Tensor matrix = Tensor::from_floats({padded, filters}, std::vector<float>(padded * filters));
  for (int64_t i = 0; i < weights.count(); ++i)
    matrix.as<float>()[i % depth * filters + i / depth] = weights.as<float>()[i];

  Builder b(node);
  Value* x = node.input(0);
  Values counts;
  for (const int axis : {2, 3}) {
    Value* size = b.integer(weights.shape[axis]);
    counts.push_back(div(b, axis_size(b, node.input(0), axis), size));
    if (x->dims()[axis] != node.output()->dims()[axis] * weights.shape[axis])
      x = slice_between(b, x, axis, b.integer(0), mul(b, counts.back(), size));
  }
  Value* batch = axis_size(b, node.input(0), 0);
  x = reshape(b, x,
              int_vector(b, {batch, b.integer(weights.shape[1]), counts[0], b.integer(weights.shape[2]), counts[1],
                             b.integer(weights.shape[3])}));
  x = reshape(b, transpose(b, x, {0, 2, 4, 1, 3, 5}), int_vector(b, {batch, counts[0], counts[1], b.integer(depth)}));
  if (padded > depth) x = b.op(op::Pad, {x, b.ints({0, 0, 0, 0, 0, 0, 0, padded - depth})});
  Value* y = b.op(op::MatMul, {x, b.constant(matrix)});
  if (node.input(2)) y = add(b, y, node.input(2));
  replace_node(node, transpose(b, y, {0, 3, 1, 2}));
}

}  // namespace

void multiply_patches(Graph& graph, int64_t max_channels) {
  rewrite_nodes(graph, [&](Node& node) {
    if (cuts_patches(node, max_channels)) multiply(node);
  });
}

}  // namespace treadle::core::lower
