#pragma once

#include "passes/rewrite.h"

namespace treadle::core::passes {

Rewrites quantization_rewrites();
// For what the others have left in integers.
Rewrites integer_matmul_rewrites();

}  // namespace treadle::core::passes
