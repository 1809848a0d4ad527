#pragma once

#include <gst/video/video.h>

#include "treadle/vision.h"

// GStreamer's analytics metadata, which it has from 1.24 on. With an older one, these do nothing. Each links what it
// adds to a region's detection, whose number it keeps in the region's parameter named "treadle".
namespace treadle::gstreamer {

// For a region that has just been attached, inside `parent` if that is not null. A tracked one was `first_seen` then.
void add_detection(GstBuffer* buffer, GstVideoRegionOfInterestMeta* region, GstVideoRegionOfInterestMeta* parent,
                   const Finding& finding, GstClockTime first_seen);
// Of a region, or of the whole frame if that is null.
void add_classification(GstBuffer* buffer, GstVideoRegionOfInterestMeta* region, const Finding& finding);

}  // namespace treadle::gstreamer
