#pragma once

#include "ops/axis_mapping.h"

// What ragged batches know of some ops, beyond what their axis mappings say.
namespace treadle::core::ragged {

// The mapping's flow, or a kinder one. Here kCausal stands for any flow whose valid results read no padding.
AxisFlow ragged_flow(const AxisMapping& mapping, int input, int axis, int output);

// Whether this size input may vary with the inputs' sizes, since it only says how large the output is.
bool only_sizes_output(const Node& node, int input);

// For a window whose padding depends on the input's size: the part at the beginning.
Dim leading_pad(const WindowAxis& window, const Dim& size);

}  // namespace treadle::core::ragged
