#pragma once

#include <vector>

#include "ir/graph.h"

namespace treadle::core {

// The scatters by which a loop's body turns a carried parameter into its result, if nothing reads what each overwrites.
// They may write into the loop's own buffer, so that an iteration costs only what it changes.
std::vector<const Node*> scatters_in_place(const Value* param, const Value* result);

}  // namespace treadle::core
