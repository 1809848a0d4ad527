#pragma once

#include "ir/builder.h"

// Ops that pass their input on, and fail on values that the source framework rejects.
namespace treadle::core {

namespace op {
// CheckLengths(lengths, steps): each length must lie in [0, steps].
inline constexpr OpHandle CheckLengths{"CheckLengths"};
// CheckDivisor(x): no integer may be 0.
inline constexpr OpHandle CheckDivisor{"CheckDivisor"};
}  // namespace op

// These add no node where the check is known to pass, or does not apply. `steps` is an int64 scalar.
Value* checked_lengths(Builder& b, Value* lengths, Value* steps);
Value* checked_divisor(Builder& b, Value* divisor);

}  // namespace treadle::core
