#pragma once

#include <vector>

#include "base/tensor.h"

// What the suppression ops share.
namespace treadle::core {

struct Box {
  double low[2], high[2];

  double area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

// Each four numbers are two opposite corners, or if `centered` a centre and a size.
std::vector<Box> read_boxes(const View& boxes, bool centered);

// Rounded to float32 as the threshold is, so that an overlap of exactly the threshold does not exceed it.
float intersection_over_union(const Box& a, const Box& b);

struct SuppressionLimits {
  int64_t count;
  double iou, score;
};

// The indices of the boxes kept for one class of one image, best first. For reference kernels.
Ints suppress_greedily(const Box* boxes, std::span<const double> scores, const SuppressionLimits& limits);

}  // namespace treadle::core
