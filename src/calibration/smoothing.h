#pragma once

#include "calibration/statistics.h"

namespace treadle::core::calibration {

// A few large channels would take all the levels of an activation's one scale. This divides each channel by a factor
// and multiplies the weights that read it by the same, which changes no output (SmoothQuant, and cross-layer
// equalisation for convolutions). Returns the number of activations that it has changed. `only_free` passes over those
// whose division no layer before them can take, since that costs a pass over the tensor.
int smooth(Model& model, const Observations& observations, bool only_free);

}  // namespace treadle::core::calibration
