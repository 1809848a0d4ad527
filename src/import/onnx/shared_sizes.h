#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace treadle::core::onnx {

// Exporters give one name to sizes of different inputs that need not be equal, and ONNX Runtime lets them differ. Given
// a graph whose inputs share a symbol for each name, returns the inputs' types with a symbol shared only where some op
// joins those sizes; nothing if that changes no type.
std::optional<std::vector<Type>> untie_shared_sizes(const Graph& graph);

}  // namespace treadle::core::onnx
