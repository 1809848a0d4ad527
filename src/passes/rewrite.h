#pragma once

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "ir/builder.h"
#include "ops/sizes.h"

namespace treadle::core::passes {

using Remarks = std::vector<std::string>;

// One pass over a graph's nodes, in order.
struct Traversal {
  Traversal(const Graph& graph, Remarks& remarks);
  // Call when done with a node, whether or not it is still there.
  void leave(const Node& node);

  std::unordered_set<const Node*> ahead;  // the current node and those after it
  SymbolOrigins origins;                  // before the current node
  Remarks& remarks;
};

// The node that a rewrite is offered, with a builder that inserts before it.
struct Site {
  Site(Node& node, Traversal& walk) : node(node), b(node), walk(walk) {}

  // Redirects the uses of each output that has a replacement, and erases whatever that leaves unused. The sources of
  // what is erased go to the first replacement. Both return true, for the rewrite to return.
  bool replace(const Values& replacements);
  bool replace(Value* replacement) { return replace(Values{replacement}); }

  // Whether these sizes can be computed before the node. Those that change inside its regions cannot.
  bool knows(const Dims& dims) const;
  // These give null if a size cannot be computed here. `type` must have contents.
  Value* sizes_like(const Type& type);
  Value* sizes(const Dims& dims);
  // The plainest view of `x` with these sizes.
  Value* view_as(Value* x, const Dims& dims);

  Node& node;
  Builder b;
  Traversal& walk;
};

// A rewrite is rooted at the last node of its pattern, and says whether it changed anything. Types up to that node
// are current. Nodes that it builds and leaves unused are swept away, and are no change.
struct Rewrite {
  std::string_view name;
  bool (*apply)(Site&);
};

using Rewrites = std::vector<Rewrite>;

Rewrites folding_rewrites();
Rewrites float_size_rewrites();
Rewrites no_op_rewrites();
Rewrites movement_rewrites();
Rewrites slice_rewrites();
Rewrites activation_rewrites();
Rewrites norm_rewrites();
Rewrites list_rewrites();
Rewrites weight_rewrites();
Rewrites broadcast_rewrites();
Rewrites loop_port_rewrites();
Rewrites loop_count_rewrites();
Rewrites loop_raising_rewrites();
Rewrites restacking_rewrites();
Rewrites hoisting_rewrites();
Rewrites cell_rewrites();
Rewrites unrolled_rewrites();
Rewrites recurrence_rewrites();
Rewrites direction_rewrites();

}  // namespace treadle::core::passes
