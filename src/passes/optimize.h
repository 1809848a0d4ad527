#pragma once

#include "ir/model.h"

namespace treadle::core {

// How often each rewrite fired, by name. Those that never did are there too.
using RewriteCounts = std::map<std::string, int64_t, std::less<>>;

// Runs the device-neutral passes until nothing changes, leaving the graph as an engine file holds it.
// `max_rewrites`, if not negative, stops after that many, to bisect a miscompile.
RewriteCounts optimize(Model& model, int64_t max_rewrites = -1);

}  // namespace treadle::core
