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

Ints suppress_greedily(const Box* boxes, std::span<const double> scores, const SuppressionLimits& limits) {
  Ints heap, kept;
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > limits.score) heap.push_back(i);
  }
  const auto is_worse = [&](int64_t a, int64_t b) { return scores[a] != scores[b] ? scores[a] < scores[b] : a > b; };
  std::make_heap(heap.begin(), heap.end(), is_worse);
  for (; !heap.empty() && std::ssize(kept) < limits.count; heap.pop_back()) {
    std::pop_heap(heap.begin(), heap.end(), is_worse);
    const Box& box = boxes[heap.back()];
    const auto suppresses = [&](int64_t other) { return intersection_over_union(box, boxes[other]) > limits.iou; };
    if (std::none_of(kept.begin(), kept.end(), suppresses)) kept.push_back(heap.back());
  }
  return kept;
}

}  // namespace treadle::core
