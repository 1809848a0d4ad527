#pragma once

#include "import/tensorflow/source_node.h"

namespace treadle::core::tensorflow {

// Throws if the node has an attribute that the importer does not know, since it may change what the op computes.
void require_known_attributes(const SourceNode& node);

}  // namespace treadle::core::tensorflow
