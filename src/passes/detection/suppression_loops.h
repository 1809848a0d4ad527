#pragma once

#include "passes/rewrite.h"

namespace treadle::core::passes {

Rewrites suppression_rewrites();

}  // namespace treadle::core::passes
