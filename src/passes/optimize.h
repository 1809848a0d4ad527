#pragma once

#include "ir/model.h"

namespace treadle {

// Runs the device-neutral passes until nothing changes, leaving the graph as an engine file holds it.
// `max_rewrites`, if not negative, stops after that many, to bisect a miscompile.
void optimize(Model& model, int64_t max_rewrites = -1);

}  // namespace treadle
