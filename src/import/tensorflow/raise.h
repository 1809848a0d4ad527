#pragma once

#include "import/tensorflow/source_graph.h"

namespace treadle::core::tensorflow {

// Gives each node that the roots depend on its context, and turns Enter, Switch, Merge, NextIteration and Exit into
// loop variables, loop exits and choices. Nodes that only pass a value on are made to forward it, and so are variables
// that never change and choices whose selector is a Const. Returns the nodes that can run, in an order in which they
// can; their `controls` then hold every node that they had to wait for.
SourceNodes raise_control_flow(SourceGraph& graph, const SourceNodes& roots);

// The nodes whose values the outputs need, with their inputs (and the outputs) resolved and their uses listed.
SourceNodes needed_nodes(Edges& outputs);

}  // namespace treadle::core::tensorflow
