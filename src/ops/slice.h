#pragma once

#include "ir/operands.h"
#include "ops/strided.h"

namespace treadle::core {

// Where a Slice node's output lies in its input, for any back end's kernel. Reads only shapes and size inputs.
StridedRead slice_read(const Operands& slice);

}  // namespace treadle::core
