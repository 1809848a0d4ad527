#pragma once

#include <cstdint>

#include "ir/attrs.h"

namespace treadle::core {

enum class PadMode : uint8_t { constant, reflect, edge, wrap, symmetric };

PadMode pad_mode(const Attrs& attrs);  // of a Pad node; throws on an unknown one

// The index in [0, size) that `index`, which may lie outside, reads; -1 for the constant. Unless the mode is
// constant, the size must be positive.
int64_t padded_index(PadMode mode, int64_t index, int64_t size);

}  // namespace treadle::core
