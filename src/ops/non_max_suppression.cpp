#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/boxes.h"

namespace treadle::core {
namespace {

enum Input : uint8_t { kBoxes, kScores, kMaxPerClass, kIouThreshold, kScoreThreshold };

void infer_suppression(Inference& inference) {
  inference.require_float(kBoxes);
  inference.require_float(kScores);
  const Dims boxes = inference.dims(kBoxes, 3), scores = inference.dims(kScores, 3);
  inference.require_equal(boxes[2], 4, "a box has {} coordinates; expected 4", boxes[2]);
  inference.unify(boxes[0], scores[0], "the batch sizes of the boxes and the scores");
  inference.unify(boxes[1], scores[2], "the numbers of boxes and of scores");
  for (const int input : {kMaxPerClass, kIouThreshold, kScoreThreshold}) {
    if (!inference.has(input) || !inference.in(input).has_rank()) continue;
    const Dim count = product(inference.in(input).dims());
    inference.require_equal(count, 1, "input {} has {} elements; expected one", input, count);
  }
  inference.set(Type(DType::i64, {Inference::fresh(), 3}));
}

void suppress(Operands& operands) {
  const SuppressionLimits limits{operands.has(kMaxPerClass) ? operands.in(kMaxPerClass).get_int(0) : 0,
                                 operands.has(kIouThreshold) ? operands.in(kIouThreshold).get(0) : 0,
                                 operands.has(kScoreThreshold) ? operands.in(kScoreThreshold).get(0) : -HUGE_VAL};
  const std::vector<Box> boxes = read_boxes(operands.in(kBoxes), operands.attrs().flag("center_boxes"));
  const std::vector<double> scores = operands.in(kScores).doubles();
  const int64_t classes = operands.in(kScores).shape[1], count = operands.in(kScores).shape[2];
  Ints rows;
  for (int64_t first = 0; first < std::ssize(scores); first += count) {
    const int64_t image = first / count / classes, label = first / count % classes;
    for (const int64_t box :
         suppress_greedily(&boxes[image * count], std::span(scores).subspan(first, count), limits)) {
      rows.insert(rows.end(), {image, label, box});
    }
  }
  std::copy(rows.begin(), rows.end(), operands.allocate(0, {std::ssize(rows) / 3, 3}).as<int64_t>());
}

const OpRegistration kOps{
    // NonMaxSuppression(boxes [N, B, 4], scores [N, C, B], max_per_class?, iou?, score_threshold?): int64 rows of
    // (image, class, box), in that order and best first. A box is kept if its score is above the threshold and it
    // overlaps no better kept box by more than `iou`. The limit and `iou` default to 0. A box is two opposite
    // corners, or with center_boxes a centre and a size.
    OpDef{.name = "NonMaxSuppression",
          .min_inputs = 2,
          .max_inputs = 5,
          .attrs = {{"center_boxes", false}},
          .traits = kSizesItself,
          .infer = infer_suppression,
          .reference = suppress},
};

}  // namespace
}  // namespace treadle::core
