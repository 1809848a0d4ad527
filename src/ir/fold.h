#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace treadle::core {

// fold() leaves these two alone, so that quantised weights stay narrow. ops/quantize.h describes them.
namespace op {
inline constexpr OpHandle Dequantize{"Dequantize"};
inline constexpr OpHandle Unpack{"Unpack"};
}  // namespace op

// As fold(), for those ops too.
std::optional<std::vector<Tensor>> evaluate(const Node& node);

}  // namespace treadle::core
