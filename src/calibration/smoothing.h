#pragma once

#include "calibration/statistics.h"

namespace treadle::core::calibration {

// A few large channels would take all the levels of an activation's one scale. This divides each channel by a factor
// and multiplies the weights that read it by the same, which changes no output (SmoothQuant, and cross-layer
// equalisation for convolutions). Returns the number of activations that it has changed.
int smooth(Model& model, const Observations& observations);

}  // namespace treadle::core::calibration
