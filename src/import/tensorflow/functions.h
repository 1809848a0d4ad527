#pragma once

#include "import/tensorflow/source_graph.h"

namespace treadle::core::tensorflow {

// Turns every call, While, If and Case into an IdentityN of its results. The nodes of a function are named after the
// call: "call/node".
void inline_functions(SourceGraph& graph, const schema::GraphDef& def);

}  // namespace treadle::core::tensorflow
