#include "ops/combined_nms.h"

#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/boxes.h"

namespace treadle::core {
namespace {

using Clip = CombinedNms::Clip;

constexpr std::string_view kClips[] = {"never", "before", "after"};

void infer_combined(Inference& inference) {
  const int64_t total = CombinedNms::of(inference.attrs()).total;
  require(inference.dtype(0) == DType::f32 && inference.dtype(1) == DType::f32, "expected boxes and scores in float32");
  const Dims boxes = inference.dims(0, 4), scores = inference.dims(1, 3);
  inference.require_equal(boxes[3], 4, "a box has {} coordinates; expected 4", boxes[3]);
  const Dim images = inference.unify(boxes[0], scores[0], "the batch sizes of the boxes and the scores");
  inference.unify(boxes[1], scores[1], "the numbers of boxes and of scores");
  if (boxes[2] != 1) inference.unify(boxes[2], scores[2], "the numbers of classes of the boxes and of the scores");
  inference.set(0, Type(DType::f32, {images, total, 4}));
  inference.set(1, Type(DType::f32, {images, total}));
  inference.set(2, Type(DType::f32, {images, total}));
  inference.set(3, Type(DType::i32, {images}));
}

struct Found {
  std::array<float, 4> box;
  double score;
  int64_t label;
};

std::vector<Found> suppress_class(const Operands& operands, int64_t image, int64_t label) {
  const CombinedNms nms = CombinedNms::of(operands.attrs());
  const CombinedNmsSizes sizes(operands.in(0).shape, operands.in(1).shape);
  const auto box_of = [&](int64_t box, bool clips) {
    std::array<float, 4> edges;
    std::copy_n(operands.in(0).as<const float>() + sizes.box_at(image, box, label), edges.size(), edges.begin());
    for (float& edge : edges) edge = clips ? std::clamp(edge, 0.F, 1.F) : edge;
    return edges;
  };
  const auto has_area = [](const std::array<float, 4>& box) { return (box[2] - box[0]) * (box[3] - box[1]) > 0; };
  std::vector<float> corners;
  std::vector<double> scores;
  for (int64_t box = 0; box < sizes.boxes; ++box) {
    const std::array<float, 4> edges = box_of(box, nms.clip == Clip::before);
    corners.insert(corners.end(), edges.begin(), edges.end());
    scores.push_back(
        nms.clip == Clip::before && !has_area(edges) ? NAN : operands.in(1).get(sizes.score_at(image, box, label)));
  }
  const std::vector<Box> boxes = read_boxes({DType::f32, {sizes.boxes, 4}, corners.data()}, false);
  std::vector<Found> found;
  for (const int64_t box : suppress_greedily(boxes.data(), scores, {nms.per_class, nms.iou, nms.threshold}))
    if (nms.clip == Clip::never || has_area(box_of(box, true)))
      found.push_back({box_of(box, nms.clip != Clip::never), scores[box], label});
  return found;
}

void suppress(Operands& operands) {
  const int64_t total = operands.out(1).shape[1];
  for (int64_t image = 0; image < operands.in(1).shape[0]; ++image) {
    std::vector<Found> all;
    for (int64_t label = 0; label < operands.in(1).shape[2]; ++label)
      for (const Found& found : suppress_class(operands, image, label)) all.push_back(found);
    std::ranges::stable_sort(all, std::greater<>(), &Found::score);
    operands.out(3).set_int(image, std::min(std::ssize(all), total));
    all.resize(total);
    for (int64_t i = 0, row = image * total; i < total; ++i, ++row) {
      std::ranges::copy(all[i].box, operands.out(0).as<float>() + 4 * row);
      operands.out(1).set(row, all[i].score);
      operands.out(2).set_int(row, all[i].label);
    }
  }
}

const OpRegistration kOps{
    OpDef{.name = op::CombinedNMS.name,
          .min_inputs = 2,
          .max_inputs = 2,
          .attrs = CombinedNms().attrs(),
          .infer = infer_combined,
          .reference = suppress},
};

}  // namespace

CombinedNms CombinedNms::of(const Attrs& attrs) {
  const auto* clip = std::ranges::find(kClips, attrs.text("clip"));
  require(clip != std::end(kClips), "expected clip to be never, before or after, found '{}'", attrs.text("clip"));
  const int64_t per_class = attrs.integer("per_class"), total = attrs.integer("total");
  require(std::min(per_class, total) >= 0 && std::max(per_class, total) <= kMaxDimension,
          "expected limits from 0 to {}, found {} and {}", kMaxDimension, per_class, total);
  return {per_class, total, static_cast<float>(attrs.real("iou")), static_cast<float>(attrs.real("threshold")),
          static_cast<Clip>(clip - kClips)};
}

Attrs CombinedNms::attrs() const {
  return {{"per_class", per_class},
          {"total", total},
          {"iou", double{iou}},
          {"threshold", double{threshold}},
          {"clip", kClips[static_cast<int>(clip)]}};
}

}  // namespace treadle::core
