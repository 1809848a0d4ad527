#include "lower/joined_inputs.h"

#include <algorithm>

#include "lower/ops.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {
namespace {

// Parts of fewer channels than this, or of no multiple of it, would load slowly.
constexpr int64_t kChannelMultiple = 8;

Tensor channels_of(const Tensor& weights, int64_t first, int64_t count) {
  const Shape& shape = weights.shape;
  const Tensor part(weights.dtype, {shape[0], shape[1], shape[2], count});
  const int64_t bytes = size_of(weights.dtype);
  for (int64_t tap = 0; tap < shape.count(0, 3); ++tap)
    std::copy_n(weights.as<char>() + (tap * shape[3] + first) * bytes, count * bytes,
                part.as<char>() + tap * count * bytes);
  return part;
}

void split_joined_input(Node& node) {
  const Node* joined = node.is(FusedConv::kOp) ? node.input(kGemmX)->producer(op::Concat) : nullptr;
  if (!joined || !joined->output()->only_user() || joined->inputs().size() != 2) return;
  const FusedConv conv = FusedConv::of(node);
  const Tensor& weights = *node.input(kGemmWeights)->constant();
  if (conv.groups != 1 || conv.planar || normalize_axis(joined->attrs.integer("axis"), 4) != 3) return;
  for (const Value* part : joined->inputs()) {
    const Dim channels = part->type.has_rank() ? part->dims()[3] : 0;
    if (!channels.is_constant() || channels == 0 || channels.value() % kChannelMultiple != 0) return;
  }
  // The residual's own check of sizes stands in for the Concat's only if the strides are 1.
  if (2 * weights.shape[0] > weights.shape[3] || conv.window[0].stride * conv.window[1].stride != 1) return;

  Builder b(node);
  const int64_t first = joined->input(0)->dims()[3].value();
  FusedConv linear = conv;
  linear.activation = {};
  Value* partial = linear
                       .add(b, {joined->input(1), b.constant(channels_of(weights, first, weights.shape[3] - first)),
                                node.input(kGemmBias), node.input(kGemmResidual)})
                       .output();
  replace_node(node,
               conv.add(b, {joined->input(0), b.constant(channels_of(weights, 0, first)), nullptr, partial}).output());
}

}  // namespace

void split_joined_inputs(Graph& graph) { rewrite_nodes(graph, split_joined_input); }

}  // namespace treadle::core::lower
