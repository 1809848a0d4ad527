#pragma once

#include <algorithm>
#include <cmath>

#include "treadle/vision.h"

namespace treadle::core::vision {

inline float distance(const Point& a, const Point& b) { return std::hypot(a.x - b.x, a.y - b.y); }
// Along and across what the box holds.
inline float width_of(const Corners& box) { return distance(box[0], box[1]); }
inline float height_of(const Corners& box) { return distance(box[0], box[3]); }

// The same box, around something that is turned clockwise by these quarters.
inline Corners turned(Corners box, int quarters) {
  std::ranges::rotate(box, box.begin() + quarters % 4);
  return box;
}

}  // namespace treadle::core::vision
