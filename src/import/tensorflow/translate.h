#pragma once

#include <unordered_map>

#include "import/tensorflow/source_graph.h"
#include "ir/builder.h"

namespace treadle::core::tensorflow {

using NodeValues = std::unordered_map<const SourceNode*, Values>;

// Builds the outputs of a raised graph. `needed` is what needed_nodes gives, and `given` has the values of the inputs
// and variables.
Values translate(Builder& builder, const SourceNodes& needed, const Edges& outputs, const NodeValues& given,
                 bool is_tolerant);

}  // namespace treadle::core::tensorflow
