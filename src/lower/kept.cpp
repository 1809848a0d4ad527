#include "lower/kept.h"

#include <algorithm>

namespace treadle::core::lower {

Kept::Kept(const Graph& graph, const std::vector<std::string>& sources,
           const std::function<bool(const Node&)>& is_gemm) {
  const auto is_named = [&](const Node& node) {
    return std::ranges::find_first_of(node.sources, sources) != node.sources.end();
  };
  for (const Node* node : sources.empty() ? std::vector<Node*>() : graph.nodes()) {
    // A value can go round a loop, so a loop is kept whole or not at all.
    std::vector<const Node*> group{node};
    for (int i = 0; i < node->region_count(); ++i)
      for_each_node(node->region(i), [&](const Node& inner) { group.push_back(&inner); });
    const bool named = std::ranges::any_of(group, [&](const Node* each) { return is_named(*each); });
    const bool reads_kept = !node->op().has(kShapeOnly) &&
                            std::ranges::any_of(node->inputs(), [&](const Value* x) { return values.contains(x); });
    if (!named && !reads_kept) continue;
    nodes.insert(group.begin(), group.end());
    if (!named && is_gemm(*node)) continue;
    for (const Node* each : group)
      for (const Value* output : each->outputs()) values.insert(output);
  }
}

}  // namespace treadle::core::lower
