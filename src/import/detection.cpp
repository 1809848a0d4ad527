#include "import/detection.h"

#include <cfloat>
#include <cmath>

#include "import/grouping.h"
#include "ops/combined_nms.h"

namespace treadle::core {
namespace {

// One element for each box that is kept.
struct Kept {
  Value *images, *classes, *indices;
};

// The three columns of NonMaxSuppression's rows, for boxes [G, B, 4] and scores [G, C, B].
Kept suppress(Builder& b, Value* boxes, Value* scores, const Selection& selection) {
  if (selection.counts_last_pixel) {
    const BoxHalves corners(b, boxes);
    Value* high = add(b, b.op(op::Max, {corners.first, corners.second}), 1.0);
    boxes = concat(b, {b.op(op::Min, {corners.first, corners.second}), high}, -1);
  }
  Value* rows = b.op(op::NonMaxSuppression,
                     {boxes, scores, b.integer(std::min(selection.kept_per_class, selection.rows)),
                      b.scalar(DType::f32, selection.iou_threshold), b.scalar(DType::f32, selection.score_threshold)});
  return {element(b, rows, 1, 0), element(b, rows, 1, 1), element(b, rows, 1, 2)};
}

Value* elements_at(Builder& b, Value* x, const Values& coordinates) {
  return b.op(op::GatherND, {x, stack(b, coordinates, 1)});
}

bool has_shared_boxes(const Value* boxes) { return boxes->type.dim(2) == 1; }

Kept suppress_across_classes(Builder& b, Value* boxes, Value* scores, const Selection& selection) {
  if (has_shared_boxes(boxes)) {
    // A box's best class suppresses its others.
    Value* best = unsqueeze(b, reduce(b, op::ReduceMax, scores, {2}, false), {1});
    Kept kept = suppress(b, squeeze(b, boxes, {2}), best, selection);
    kept.classes = b.op(op::ArgMax, {elements_at(b, scores, {kept.images, kept.indices})}, {{"axis", 1}});
    return kept;
  }
  Value* classes = axis_size(b, scores, 2);
  boxes = expand(b, boxes, int_vector(b, {classes, b.integer(4)}));
  const Kept kept = suppress(b, merge_axes(b, boxes, 1), unsqueeze(b, merge_axes(b, scores, 1), {1}), selection);
  return {kept.images, b.op(op::Mod, {kept.indices, classes}), div(b, kept.indices, classes)};
}

Kept suppress_within_classes(Builder& b, Value* boxes, Value* scores, const Selection& selection) {
  const bool takes_all = at_least(selection.candidates_per_class, scores->type.dim(1)) == Truth::yes;
  scores = transpose(b, scores, {0, 2, 1});
  if (takes_all && has_shared_boxes(boxes)) return suppress(b, squeeze(b, boxes, {2}), scores, selection);

  // Each class of each image becomes an image of its own, with its best boxes.
  Value* classes = axis_size(b, scores, 1);
  Value* count = b.op(op::Min, {b.integer(selection.candidates_per_class), axis_size(b, scores, 2)});
  const Node& best = b.node(op::TopK, {scores, count}, {{"axis", 2}, {"largest", true}});
  Value* sets = axis_size(b, boxes, 2);
  Value* set_of_class = unsqueeze(b, b.op(op::Mod, {iota(b, classes), sets}), {1});
  Value* places = add(b, mul(b, best.output(1), sets), set_of_class);
  boxes = b.op(op::Gather, {merge_axes(b, boxes, 1), places}, {{"axis", 1}, {"batch_dims", 1}});
  const Kept kept =
      suppress(b, merge_axes(b, boxes, 0), unsqueeze(b, merge_axes(b, best.output(0), 0), {1}), selection);
  return {div(b, kept.images, classes), b.op(op::Mod, {kept.images, classes}),
          elements_at(b, merge_axes(b, best.output(1), 0), {kept.images, kept.indices})};
}

bool suits_combined_nms(const Value* boxes, const Value* scores, const Selection& selection) {
  return boxes->dtype() == DType::f32 && scores->dtype() == DType::f32 && boxes->type.dim(2).is_constant() &&
         !selection.ignores_classes && !selection.counts_last_pixel &&
         at_least(selection.candidates_per_class, scores->type.dim(1)) == Truth::yes;
}

Detections combine(Builder& b, Value* boxes, Value* scores, const Selection& selection) {
  const CombinedNms nms{std::min(selection.kept_per_class, selection.rows), selection.rows, selection.iou_threshold,
                        selection.score_threshold};
  const Node& found = b.node(op::CombinedNMS, {boxes, scores}, nms.attrs());
  return {.count = found.output(3),
          .is_filled = b.op(op::Less, {iota(b, b.scalar(DType::i32, static_cast<double>(selection.rows))),
                                       unsqueeze(b, found.output(3), {1})}),
          .boxes = found.output(0),
          .scores = found.output(1),
          .classes = cast(b, found.output(2), DType::i64)};
}

}  // namespace

Detections select_detections(Builder& b, Value* boxes, Value* scores, const Selection& selection) {
  require(boxes->rank() == 4 && scores->rank() == 3 && equal(boxes->type.dim(3), 4) != Truth::no &&
              (has_shared_boxes(boxes) || equal(boxes->type.dim(2), scores->type.dim(2)) != Truth::no),
          "expected boxes [N, B, 1 or C, 4] and scores [N, B, C], found {} and {}", boxes->type, scores->type);
  require(selection.rows > 0 && selection.kept_per_class > 0 && selection.candidates_per_class > 0,
          "the limits on the number of boxes must be positive");
  if (selection.background >= 0) {
    Value* is_background = b.op(op::Equal, {iota(b, axis_size(b, scores, 2)), b.integer(selection.background)});
    scores = where(b, is_background, scalar_like(b, scores, -HUGE_VAL), scores);
  }
  if (suits_combined_nms(boxes, scores, selection)) return combine(b, boxes, scores, selection);
  const Kept kept =
      (selection.ignores_classes ? suppress_across_classes : suppress_within_classes)(b, boxes, scores, selection);
  Value* kept_scores = elements_at(b, scores, {kept.images, kept.indices, kept.classes});
  Value* sets = b.op(op::Mod, {kept.classes, axis_size(b, boxes, 2)});
  Value* kept_boxes = elements_at(b, boxes, {kept.images, kept.indices, sets});

  Value* order = sorting_order(b, kept_scores, true);
  order = gather(b, order, sorting_order(b, gather(b, kept.images, order, 0)), 0);
  Value *images = gather(b, kept.images, order, 0), *batch = axis_size(b, scores, 0), *rows = b.integer(selection.rows);
  // One spare row takes what does not fit.
  Value* targets = stack(b, {images, b.op(op::Min, {places_in_groups(b, images, batch), rows})}, 1);
  const auto in_rows = [&](Value* x) {
    Value* zeros = fill(b, int_vector(b, {batch, add(b, rows, 1.0), axis_sizes(b, x, 1)}), x->dtype(), 0);
    return slice(b, b.op(op::ScatterND, {zeros, targets, gather(b, x, order, 0)}), 1, 0, selection.rows);
  };
  Value* count = b.op(op::Min, {group_sizes(b, images, batch), rows});
  return {.count = cast(b, count, DType::i32),
          .is_filled = b.op(op::Less, {iota(b, rows), unsqueeze(b, count, {1})}),
          .boxes = in_rows(kept_boxes),
          .scores = in_rows(kept_scores),
          .classes = in_rows(kept.classes)};
}

float inclusive(double threshold) {
  // The number next to 0 is subnormal, and a kernel may flush those.
  return threshold == 0 ? -FLT_MIN : std::nextafter(static_cast<float>(threshold), -HUGE_VALF);
}

Value* corners_of(Builder& b, const BoxHalves& center_and_size) {
  Value* half = mul(b, center_and_size.second, 0.5);
  return concat(b, {sub(b, center_and_size.first, half), add(b, center_and_size.first, half)}, -1);
}

Value* decode_boxes(Builder& b, Value* offsets, const BoxHalves& anchor_center_and_size) {
  const auto [center, size] = anchor_center_and_size;
  const auto [shift, growth] = BoxHalves(b, offsets);
  return corners_of(b, {add(b, mul(b, shift, size), center), mul(b, b.op(op::Exp, {growth}), size)});
}

}  // namespace treadle::core
