#include "lower/decompose.h"

#include "ir/builder.h"
#include "lower/rewrite.h"

namespace treadle::core::lower {

void decompose(Graph& graph, const std::function<bool(const Node&)>& keeps) {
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
