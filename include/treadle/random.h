#pragma once

#include <cstdint>

namespace treadle {

// Restarts the generator from which the random ops of every engine draw. A process starts with the seed 0. After the
// same seed, the same calls in the same order give the same numbers, on any device.
void set_seed(uint64_t seed);

}  // namespace treadle
