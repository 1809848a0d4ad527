#pragma once

#include "lower/ops.h"

// Between the IR's convolutions and pools, of rank 3 or 4, and the lowered ones. A line is an image of one row.
namespace treadle::core::lower {

Value* to_channels_last(Builder& b, Value* x, int rank);
Value* to_channels_first(Builder& b, Value* y, int rank);
std::array<WindowAxis, 2> image_window(const Node& node, const Ints& sizes);
Tensor channels_last_weights(const Tensor& w, const std::array<WindowAxis, 2>& window);

}  // namespace treadle::core::lower
