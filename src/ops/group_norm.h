#pragma once

#include "ir/op_handles.h"

namespace treadle::core::op {

// GroupNorm(x [N, C, ...], scale [C]?, bias [C]?){groups, epsilon}: normalises each of `groups` runs of channels over
// all their positions, or each channel if `groups` is 0.
inline constexpr OpHandle GroupNorm{"GroupNorm"};

}  // namespace treadle::core::op
