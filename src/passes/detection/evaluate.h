#pragma once

#include <optional>

#include "ir/graph.h"

// Runs the reference kernels, for a rewrite that checks itself on examples.
namespace treadle::core::passes {

using Tensors = std::vector<Tensor>;

// Both give nothing if an op has no reference kernel, as a loop or a list's, or if it rejects its inputs. An absent
// input is a default-constructed tensor.
std::optional<Tensors> evaluate(const Node& node, const Tensors& inputs);
std::optional<Tensors> evaluate(const Graph& graph, const Tensors& arguments);

}  // namespace treadle::core::passes
