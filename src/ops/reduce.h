#pragma once

#include <optional>

#include "ir/graph.h"

namespace treadle::core {

enum class Reduction : uint8_t { Sum, Mean, Max, Min, Prod };

std::optional<Reduction> as_reduction(const Node& node);

// A bit for each of the `rank` axes that a reduction's `axes` input names; for all of them if it is null.
// Throws on an axis that is out of range or named twice.
uint32_t reduced_axes(const View* axes, int rank);

}  // namespace treadle::core
