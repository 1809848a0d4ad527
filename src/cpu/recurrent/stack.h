#pragma once

#include <string_view>

#include "ir/graph.h"

namespace treadle::core::cpu {

// RecurrentStack is layers of one kind of cell in one direction, each reading the y of the one before. Its inputs are
// those of each layer in turn, kRecurrentInputCount of them, with x absent after the first; so are its outputs.
inline constexpr OpHandle kRecurrentStack{"RecurrentStack"};
inline constexpr int kMaxStackLayers = 8;

// Joins such layers, so that their kernel can give each its own core.
void stack_layers(Graph& graph);

}  // namespace treadle::core::cpu
