#pragma once

#include "passes/rewrite.h"

namespace treadle::core::passes {

// One of the activation rewrites.
bool cancel_logarithm(Site& at);

}  // namespace treadle::core::passes
