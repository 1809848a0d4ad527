#pragma once

#include <gst/gst.h>

#include "treadle/vision.h"

namespace treadle::gstreamer {

// Adds the fields for a finding's keypoints, mask and values, if it has them.
void add_shapes(GstStructure* fields, const Finding& finding);

}  // namespace treadle::gstreamer
