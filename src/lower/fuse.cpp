#include "lower/lower.h"
#include "lower/ops.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {
namespace {

void read_planar_input(Node& node, int64_t max_channels) {
  if (!node.is(FusedConv::kOp) || permutation_of(node.input(0)) != Ints{0, 2, 3, 1}) return;
  FusedConv conv = FusedConv::of(node);
  if (conv.planar || conv.groups != 1 || node.input(kGemmWeights)->dims()[3].value() > max_channels) return;
  conv.planar = true;
  Values inputs = node.inputs();
  inputs[kGemmX] = inputs[kGemmX]->producer()->input(0);
  Builder b(node);
  replace_node(node, conv.add(b, inputs).output());
}

bool is_small_block(const WindowAxis& axis) {
  return axis.size <= 2 && axis.stride == axis.size && axis.extent() == axis.size && axis.pad_begin == 0 &&
         axis.pad_end == 0 && (axis.size == 1 || (axis.padding == WindowAxis::Padding::given && !axis.ceil_mode));
}

// "Same" padding and ceil_mode change nothing where the size is even.
WindowAxis simplified(WindowAxis axis, const Dim& input) {
  if (floor_div(input, 2) * 2 == input) {
    axis.padding = WindowAxis::Padding::given;
    axis.ceil_mode = false;
  }
  return axis;
}

void fuse_pool(Node& node) {
  if (!node.is(FusedPool::kOp)) return;
  const Value* x = node.input(0);
  Node* producer = x->producer(FusedConv::kOp);
  if (!producer || !x->only_user() || producer->input(kGemmResidual)) return;
  const FusedPool pool = FusedPool::of(node);
  FusedConv conv = FusedConv::of(*producer);
  if (pool.average || conv.groups != 1 || conv.pool[0] * conv.pool[1] != 1) return;
  for (int axis = 0; axis < 2; ++axis) {
    if (!is_small_block(simplified(pool.window[axis], x->dims()[axis + 1]))) return;
    conv.pool[axis] = pool.window[axis].size;
  }
  Builder b(*producer);
  Node& fused = conv.add(b, producer->inputs());
  fused.add_sources(node);
  replace_node(node, fused.output());
}

}  // namespace

void fuse_gemms(Graph& graph) {
  rewrite_nodes(graph, convert_gemm);
  rewrite_graphs(graph, sink_transposes);
  rewrite_graphs(graph, [](Graph& part) {
    for (Node* node : part.nodes()) {
      if (!node->is_erased()) transpose_to_view(*node);
      if (!node->is_erased()) fuse_epilogue(*node);
    }
    part.sort();
  });
}

void read_planar_inputs(Graph& graph, int64_t max_channels) {
  rewrite_nodes(graph, [&](Node& node) { read_planar_input(node, max_channels); });
}

void fuse_pools(Graph& graph) { rewrite_nodes(graph, fuse_pool); }

}  // namespace treadle::core::lower
