#pragma once

#include <cmath>

#include "ops/combined_nms.h"
#include "support/models.h"

// The cases of every back end's suppression kernels.
namespace treadle::core::test {

struct SuppressionCase {
  Model model;
  std::vector<std::vector<Tensor>> input_sets;
};

// On a grid, so that float32 computes areas exactly, and scores and overlaps tie. Some are flipped or empty. With
// `spread`, they lie in that many heaps, as when an export moves each class to its own place.
inline Tensor grid_boxes(const Shape& shape, uint64_t seed, bool is_centred = false, int spread = 1) {
  const Tensor boxes = random_tensor(shape, seed);
  for (int64_t i = 0; i < boxes.count(); i += 4) {
    for (const int axis : {0, 1}) {
      const double low = std::round(boxes.get(i + axis) * 24 + 12) / 32 + static_cast<double>(2 * (i / 4 % spread));
      const double side = std::round(boxes.get(i + axis + 2) * 8 + 6) / 32;
      boxes.set(i + axis, low);
      boxes.set(i + axis + 2, is_centred ? std::abs(side) : low + side);
    }
  }
  return boxes;
}

inline Tensor grid_scores(const Shape& shape, uint64_t seed) {
  const Tensor scores = random_tensor(shape, seed);
  for (int64_t i = 0; i < scores.count(); ++i) scores.set(i, i % 97 == 5 ? NAN : std::round(scores.get(i) * 64) / 64);
  return scores;
}

inline SuppressionCase suppression_case(std::vector<std::vector<Tensor>> sets,
                                        const std::function<Values(Builder&, const Values&)>& body,
                                        bool shares_boxes = false) {
  std::vector<Type> types{free_type(sets[0][0]), free_type(sets[0][1])};
  if (shares_boxes) (*types[0].shape)[2] = 1;
  return {make_model(types, body), std::move(sets)};
}

// Images, classes and boxes: fewer than a tile, several tiles, more than shared memory holds, and none.
inline constexpr std::array<int64_t, 3> kSuppressionSizes[] = {{1, 1, 1},    {2, 3, 31}, {1, 11, 300},
                                                               {1, 2, 4500}, {2, 2, 0},  {2, 0, 5}};

inline SuppressionCase plain_suppression(bool is_centred) {
  std::vector<std::vector<Tensor>> sets;
  for (const auto [images, classes, boxes] : kSuppressionSizes)
    sets.push_back({grid_boxes({images, boxes, 4}, boxes, is_centred, boxes > 1000 ? 9 : 1),
                    grid_scores({images, classes, boxes}, boxes + 1)});
  return suppression_case(sets, [=](Builder& b, const Values& x) {
    const auto kept = [&](int64_t limit, double iou, Value* threshold) {
      return b.op(op::NonMaxSuppression, {x[0], x[1], b.integer(limit), b.scalar(DType::f32, iou), threshold},
                  {{"center_boxes", is_centred}});
    };
    return Values{kept(INT64_MAX, 0.5, nullptr),
                  kept(40, 0.25, b.scalar(DType::f32, 0.5)),
                  kept(600, 0, b.scalar(DType::f32, 0)),
                  kept(0, 0.5, nullptr),
                  kept(5, -1, nullptr),
                  kept(70, 1, nullptr)};
  });
}

inline SuppressionCase combined_suppression(bool shares_boxes) {
  std::vector<std::vector<Tensor>> sets;
  for (const auto [images, classes, boxes] : kSuppressionSizes)
    sets.push_back({grid_boxes({images, boxes, shares_boxes ? 1 : classes, 4}, boxes),
                    grid_scores({images, boxes, classes}, boxes + 1)});
  const auto body = [](Builder& b, const Values& x) {
    using enum CombinedNms::Clip;
    Values results;
    for (const CombinedNms& nms :
         {CombinedNms{100, 100, 0.5, 0.25, after}, {5, 20, 0.25, -2, before}, {600, 300, 0.5, 0, never}})
      for (Value* output : b.node(op::CombinedNMS, x, nms.attrs()).outputs()) results.push_back(output);
    return results;
  };
  return suppression_case(sets, body, shares_boxes);
}

}  // namespace treadle::core::test
