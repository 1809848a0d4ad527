#pragma once

#include <set>

#include "treadle/vision.h"

namespace treadle::gstreamer {

// In the frame's pixels. A maximum of 0 is none.
struct SizeRange {
  int min_width = 0, min_height = 0, max_width = 0, max_height = 0;

  bool holds(double width, double height) const;
};

struct ClassFilter {
  SizeRange sizes;
  // The rows at the frame's top and bottom that a box must stay out of.
  int top_margin = 0, bottom_margin = 0;
};

// What nvinfer drops after it has parsed and clustered.
struct BoxFilter {
  void apply(Findings& findings, int frame_height) const;

  ClassFilter all;
  std::map<int, ClassFilter> by_class;
  int classes = 0;  // those from here on are dropped; 0 for none
  std::set<int> dropped;
  bool crops = false;     // a box that reaches into a margin is cut, not dropped
  int shortest_text = 0;  // in characters, of a finding with no box
};

}  // namespace treadle::gstreamer
