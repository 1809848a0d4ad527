#include <cmath>
#include <queue>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/boxes.h"

namespace treadle::core {
namespace {

enum Input : uint8_t { kBoxes, kScores, kLimit, kOverlapThreshold, kScoreThreshold, kSigma, kInputCount };

void infer_suppression(Inference& inference) {
  inference.require_float(kBoxes);
  inference.require_float(kScores);
  const Dims boxes = inference.dims(kBoxes, 2);
  const Dim count = inference.unify(boxes[0], inference.dims(kScores, 1)[0], "the numbers of boxes and of scores");
  const Dim width = inference.attrs().flag("overlaps") ? count : Dim(4);
  inference.require_equal(boxes[1], width, "each box has {} numbers; expected {}", boxes[1], width);
  for (int input = kLimit; input < kInputCount; ++input) inference.dims(input, 0);
  const Dim kept = Inference::fresh();
  inference.set(0, Type(DType::i32, {kept}));
  inference.set(1, Type(inference.dtype(kScores), {kept}));
}

struct Candidate {
  double score;
  int64_t index;
  size_t compared = 0;  // how many of the kept boxes its score allows for

  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : index > other.index;
  }
};

void suppress(Operands& operands) {
  const View &input = operands.in(kBoxes), &scores = operands.in(kScores);
  const bool is_matrix = operands.attrs().flag("overlaps");
  const std::vector<Box> boxes = is_matrix ? std::vector<Box>() : read_boxes(input, false);
  const double least = operands.in(kScoreThreshold).get(0), sigma = operands.in(kSigma).get(0);
  // What a kept box leaves of another's score.
  const auto lowered = [&](double score, int64_t box, int64_t kept) {
    const double overlap =
        is_matrix ? input.get(box * scores.count() + kept) : intersection_over_union(boxes[box], boxes[kept]);
    if (sigma > 0) return score * static_cast<float>(std::exp(-0.5 * overlap * overlap / sigma));
    return overlap > operands.in(kOverlapThreshold).get(0) ? -HUGE_VAL : score;
  };

  std::priority_queue<Candidate> queue;
  for (int64_t i = 0; i < scores.count(); ++i)
    if (scores.get(i) > least) queue.push({scores.get(i), i});
  std::vector<Candidate> kept;
  // Scores are brought up to date only at the head of the queue.
  while (!queue.empty() && std::ssize(kept) < operands.in(kLimit).get_int(0)) {
    Candidate best = queue.top();
    queue.pop();
    const double before = best.score;
    for (; best.compared < kept.size(); ++best.compared)
      best.score = lowered(best.score, best.index, kept[best.compared].index);
    if (best.score == before)
      kept.push_back(best);
    else if (best.score > least)
      queue.push(best);
  }

  const View &indices = operands.allocate(0, {std::ssize(kept)}), &kept_scores = operands.allocate(1, indices.shape);
  for (int64_t i = 0; i < std::ssize(kept); ++i) {
    indices.set_int(i, kept[i].index);
    kept_scores.set(i, kept[i].score);
  }
}

const OpRegistration kOps{
    // SoftSuppression(boxes [B, 4], scores [B], limit, overlap threshold, score threshold, sigma): the int32 indices
    // and the final scores of up to `limit` boxes, best first. If sigma is positive, each box that is kept multiplies
    // the others' scores by exp(-overlap^2 / (2 sigma)); otherwise it removes those that overlap it by more than the
    // threshold. Overlap is intersection over union; with `overlaps`, the first input is instead its [B, B] matrix.
    OpDef{.name = "SoftSuppression",
          .min_inputs = kInputCount,
          .max_inputs = kInputCount,
          .attrs = {{"overlaps", false}},
          .traits = kSizesItself,
          .infer = infer_suppression,
          .reference = suppress},
};

}  // namespace
}  // namespace treadle::core
