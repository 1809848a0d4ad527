#pragma once

#include "import/tensorflow/source_node.h"

namespace treadle::core::tensorflow {

// The IR has no complex numbers, but spectrograms pass through a few. Every node that makes or reads them gets the op
// "complex:OP", whose converter gives the real part as output 0 and the imaginary part as output 1. `needed` is what
// needed_nodes gives. Throws if complex numbers reach an output, a loop or a branch.
void mark_complex_nodes(const SourceNodes& needed);

}  // namespace treadle::core::tensorflow
