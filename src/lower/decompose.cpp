#include "lower/decompose.h"

#include "ir/builder.h"
#include "ir/fold.h"
#include "ir/inference.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {

namespace {

// Quantised weights that no lowered op has taken become constants, with whatever rearranges them.
void fold_weights(Graph& graph) {
  for (Node* node : graph.nodes()) {
    if (node->region_count() > 0) infer(*node);  // hands the new constants to its regions
    for (int i = 0; i < node->region_count(); ++i) fold_weights(node->region(i));
    if (node->is(op::Const) || node->output_count() != 1) continue;
    if (const auto results = evaluate(*node)) replace_node(*node, Builder(*node).constant(results->front()));
  }
}

}  // namespace

bool has_op(const Graph& graph, OpHandle op) {
  bool is_found = false;
  for_each_node(graph, [&](const Node& node) { is_found |= node.is(op); });
  return is_found;
}

void decompose(Graph& graph, const std::function<bool(const Node&)>& keeps) {
  if (has_op(graph, op::Dequantize) || has_op(graph, op::Unpack)) {
    fold_weights(graph);
    rewrite_graphs(graph, [](Graph&) {});
  }
  const auto is_wanted = [&](const Node& node) { return node.op().decompose && !keeps(node); };
  // A decomposition may use ops that have one of their own.
  for (;;) {
    bool is_any_left = false;
    for_each_node(graph, [&](const Node& node) { is_any_left |= is_wanted(node); });
    if (!is_any_left) return;
    rewrite_nodes(graph, [&](Node& node) {
      if (!is_wanted(node)) return;
      Builder builder(node);
      const Values parts = node.op().decompose(builder, node);
      for (int i = 0; i < node.output_count(); ++i) node.graph().replace(node.output(i), parts[i]);
      node.graph().erase(node);
    });
  }
}

}  // namespace treadle::core::lower
