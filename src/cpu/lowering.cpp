#include "cpu/lowering.h"

#include <algorithm>
#include <utility>

#include "cpu/conv/chain.h"
#include "cpu/conv/layer.h"
#include "cpu/instruction.h"
#include "lower/lower.h"
#include "lower/rewrite.h"

namespace treadle::cpu {
namespace {

// Whether a LayerNorm's scale or bias has one element for each that is normalised together.
bool covers_normalized_axes(const Node& norm, const Value* operand) {
  const Value* x = norm.input(0);
  if (operand == nullptr) return true;
  if (!x->type.has_rank() || !operand->type.has_rank()) return false;
  const int count = x->rank() - normalize_axis(norm.attrs.integer("axis"), x->rank());
  for (int back = 1; back <= std::max(count, operand->rank()); ++back) {
    const Dim own = back <= operand->rank() ? operand->type.dim(-back) : 1;
    if (own != (back <= count ? x->type.dim(-back) : 1)) return false;
  }
  return true;
}

// Scales and biases of any other shape become elementwise ops.
void split_layer_norm(Node& node) {
  if (!node.is("LayerNorm")) return;
  Value *scale = node.input(1), *bias = node.input(2);
  if (covers_normalized_axes(node, scale) && covers_normalized_axes(node, bias)) return;
  Builder builder(node);
  Value* y = builder.op("LayerNorm", {node.input(0)}, node.attrs);
  if (scale != nullptr) y = builder.op("Mul", {y, scale});
  if (bias != nullptr) y = builder.op("Add", {y, bias});
  lower::replace_node(node, y);
}

// Only Winograd's last stage can pool. It does so before the activation, which must therefore keep order.
void split_pool(Node& node) {
  if (!node.is(lower::FusedConv::kName)) return;
  lower::FusedConv conv = lower::FusedConv::of(node);
  const auto [rows, columns] = std::exchange(conv.pool, {1, 1});
  if (rows * columns == 1 || (winograd_tile(node) > 0 && !Epilogue(conv.activation).follows)) return;
  Builder builder(node);
  const lower::FusedPool pool{.window = {WindowAxis{rows, rows}, WindowAxis{columns, columns}}};
  lower::replace_node(node, pool.add(builder, conv.add(builder, node.inputs()).output()).output());
}

}  // namespace

void lower_graph(Graph& graph) {
  lower::widen(graph);
  lower::fuse_products(graph);
  lower::fuse_pools(graph);
 lower::rewrite_nodes(graph, split_pool);
  lower::rewrite_nodes(graph, split_layer_norm);
  lower::group_elementwise(graph, has_instruction);
  join_chains(graph);
}

}  // namespace treadle::cpu
