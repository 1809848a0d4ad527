#pragma once

#include "passes/rewrite.h"

namespace treadle::core::passes {

Rewrites group_norm_rewrites();

}  // namespace treadle::core::passes
