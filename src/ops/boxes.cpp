#include "ops/boxes.h"

#include <algorithm>

namespace treadle::core {

std::vector<Box> read_boxes(const View& boxes, bool centered) {
  std::vector<Box> result(boxes.count() / 4);
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    for (const int axis : {0, 1}) {
      const double a = boxes.get(4 * i + axis), b = boxes.get(4 * i + 2 + axis);
      result[i].low[axis] = centered ? a - b / 2 : std::min(a, b);
      result[i].high[axis] = centered ? a + b / 2 : std::max(a, b);
    }
  }
  return result;
}

float intersection_over_union(const Box& a, const Box& b) {
  double shared = 1;
  for (const int axis : {0, 1}) {
    shared *= std::max(0.0, std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]));
  }
  return shared > 0 ? static_cast<float>(shared / (a.area() + b.area() - shared)) : 0;
}

}  // namespace treadle::core
