#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "treadle/vision.h"

namespace treadle::core::vision {

// A box that a model proposes.
struct Candidate {
  std::array<float, 4> box;  // left, top, right, bottom, before it is turned
  int class_id;
  float score;
  int64_t index = 0;  // of its place in the output
  float angle = 0;    // clockwise about its centre, in radians

  float width() const { return box[2] - box[0]; }
  float height() const { return box[3] - box[1]; }
};
using Candidates = std::vector<Candidate>;

// The functions below take the candidates of one class, best first, and give what is left of them in that order.

// Up to `limit` that overlap no better one by more than `overlap`.
Candidates suppress(const Candidates& candidates, float overlap, int64_t limit);
// The same for turned boxes, by Ultralytics' rule: the overlap is ProbIoU, and a box that is dropped still drops
// others.
Candidates suppress_turned(const Candidates& candidates, float overlap, int64_t limit);

// nvinfer's other ways to cluster, in pixels.
struct Clustering {
  float distance;
  int64_t boxes;
  float sum;
};
// The mean box of each dense cluster. Boxes are neighbours if 1 - IoU is less than the distance.
Candidates merge_by_dbscan(const Candidates& candidates, const Clustering& clustering);
// The boxes of those clusters, without the outliers.
Candidates keep_dbscan_members(const Candidates& candidates, const Clustering& clustering);
// As OpenCV's groupRectangles, with each group's best score.
Candidates group_rectangles(const Candidates& candidates, const Clustering& clustering);

// From the corner that is nearest to the top left.
Corners turned_corners(const Candidate& candidate);

}  // namespace treadle::core::vision
