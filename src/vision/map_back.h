#pragma once

#include "vision/preprocess.h"

namespace treadle::core::vision {

// From the pixels of the model's input to those of the image, in which `frame` is what the model was shown. Upright
// boxes, masks and keypoints are cut to the frame, and a finding whose mask lies outside it goes.
void map_back(Findings& findings, const Placement& at, const Corners& frame);

}  // namespace treadle::core::vision
