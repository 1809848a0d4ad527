#pragma once

#include <gst/video/video.h>

#include "treadle/vision.h"

// Findings as GStreamer's regions of interest, and as the structures in their parameters and in bus messages.
namespace treadle::gstreamer {

using RegionMeta = GstVideoRegionOfInterestMeta;

// A region that an element before this one has attached.
struct UpstreamRegion {
  RegionMeta* meta;
  int element = -1;  // its gie-id
  Finding finding;   // with its class, box and track
};
std::vector<UpstreamRegion> upstream_regions(GstBuffer* buffer, const GstVideoInfo& format);

// As found by the element with this gie-id. The caller owns it.
GstStructure* describe(const Finding& finding, int element);
// A finding with no box covers the frame. `parent` may be null.
RegionMeta* attach(GstBuffer* buffer, const GstVideoInfo& format, const Finding& finding, int element,
                   const RegionMeta* parent);
// Sets `text`, with tabs between the findings' own, and `findings`.
void add_findings(GstStructure* message, const Findings& findings, int element);

}  // namespace treadle::gstreamer
