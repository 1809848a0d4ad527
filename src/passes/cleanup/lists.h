#pragma once

#include <optional>

#include "ir/graph.h"

namespace treadle::core::passes {

// The elements of a list that was made by edits at constant places; null for one that was never written.
std::optional<Values> elements_of(const Value* list);

}  // namespace treadle::core::passes
