// Ops that turn scores into answers: non-maximum suppression and CTC decoding.

#include <cmath>

#include "import/tensorflow/converter.h"
#include "ops/combined_nms.h"

namespace treadle::core::tensorflow {
namespace {

Value* as_float(Call& c, int input) { return cast(c.b, c.in(input), DType::f32); }

// Zeros after the elements of `axis`, up to `length`.
Value* pad_to(Builder& b, Value* x, int axis, Value* length) {
  Values pads(2 * static_cast<size_t>(x->rank()), b.integer(0));
  pads[x->rank() + axis] = sub(b, cast(b, length, DType::i64), axis_size(b, x, axis));
  return b.op("Pad", {x, int_vector(b, pads)});
}

// The int32 indices of the boxes that are kept, best first.
Value* suppress(Call& c) {
  Builder& b = c.b;
  Value* overlap = c.count() > 3 ? as_float(c, 3) : b.scalar(DType::f32, c.node.real("iou_threshold", 0.5));
  Value* rows =
      b.op("NonMaxSuppression", {unsqueeze(b, as_float(c, 0), {0}), unsqueeze(b, as_float(c, 1), {0, 1}),
                                 cast(b, c.in(2), DType::i64), overlap, c.count() > 4 ? as_float(c, 4) : nullptr});
  return cast(b, element(b, rows, 1, 2), DType::i32);
}

// The vectors, padded if the node asks for it, and then their length before that.
Values with_count(Call& c, Values selected) {
  Value* count = cast(c.b, axis_size(c.b, selected[0], 0), DType::i32);
  if (c.node.flag("pad_to_max_output_size"))
    for (Value*& vector : selected) vector = pad_to(c.b, vector, 0, c.in(2));
  selected.push_back(count);
  return selected;
}

Values suppress_softly(Call& c) {
  Builder& b = c.b;
  if (const Tensor* sigma = c.in(5)->constant(); sigma && sigma->doubles() == Floats{0}) {
    Value* indices = suppress(c);
    return with_count(c, {indices, gather(b, c.in(1), indices, 0)});
  }
  const Node& soft = b.node("SoftSuppression",
                            {as_float(c, 0), as_float(c, 1), c.in(2), as_float(c, 3), as_float(c, 4), as_float(c, 5)});
  return with_count(c, {soft.output(0), cast(b, soft.output(1), c.in(1)->dtype())});
}

Value* suppress_by_overlaps(Call& c) {
  return c.b.op("SoftSuppression", {c.in(0), c.in(1), c.in(2), c.in(3), c.in(4), c.b.scalar(DType::f32, 0)},
                {{"overlaps", true}});
}

// The scores [N, classes * boxes] of what each class keeps, and -infinity for the rest. `boxes` is [N, q, boxes, 4],
// where q is 1 or the number of classes.
Value* surviving_scores(Call& c, Value* boxes) {
  Builder& b = c.b;
  Value *scores = transpose(b, c.in(1), {0, 2, 1}), *sets = axis_size(b, boxes, 1);
  Value* grouped = merge_axes(b, split_axis(b, scores, 1, {sets, div(b, axis_size(b, scores, 1), sets)}), 0);
  Value* kept =
      b.op("NonMaxSuppression", {merge_axes(b, boxes, 0), grouped, cast(b, c.in(2), DType::i64), c.in(4), c.in(5)});
  Value* dense = b.op("ScatterND", {fill_like(b, grouped, -HUGE_VAL), kept, b.op("GatherND", {grouped, kept})});
  return merge_axes(b, reshape(b, dense, shape_of(b, scores)), 1);
}

// Nothing unless the limits, the thresholds and the number of classes are constants.
std::optional<CombinedNms> fixed_limits(Call& c) {
  const Type &boxes = c.in(0)->type, &scores = c.in(1)->type;
  if (!boxes.has_rank() || !scores.has_rank() || !boxes.dim(2).is_constant() || !scores.dim(2).is_constant())
    return std::nullopt;
  for (int input = 2; input < 6; ++input)
    if (!c.in(input)->constant() || c.in(input)->constant()->count() != 1) return std::nullopt;
  CombinedNms nms{c.in(2)->constant()->get_int(0), c.in(3)->constant()->get_int(0),
                  static_cast<float>(c.in(4)->constant()->get(0)), static_cast<float>(c.in(5)->constant()->get(0))};
  nms.per_class = std::clamp<int64_t>(nms.per_class, 0, kMaxDimension);
  if (c.node.flag("pad_per_class")) nms.total = std::min(nms.total, nms.per_class * scores.dim(2).value());
  return nms;
}

// Suppresses within each class, then keeps each image's best of all classes, padded with zeros.
Values suppress_combined(Call& c) {
  Builder& b = c.b;
  if (const std::optional<CombinedNms> nms = fixed_limits(c)) {
    Values found = b.node(op::CombinedNMS, {c.in(0), c.in(1)}, nms->attrs()).outputs();
    if (c.node.flag("clip_boxes", true))
      found[0] = clamp(b, found[0], b.scalar(DType::f32, 0), b.scalar(DType::f32, 1));
    return found;
  }
  Value *boxes = transpose(b, c.in(0), {0, 2, 1, 3}), *scores = surviving_scores(c, boxes);
  Value *box_count = axis_size(b, boxes, 2), *length = cast(b, c.in(3), DType::i64);
  if (c.node.flag("pad_per_class"))
    length = b.op("Min", {length, mul(b, cast(b, c.in(2), DType::i64), axis_size(b, c.in(1), 2))});
  const Node& best =
      b.node("TopK", {scores, b.op("Min", {length, axis_size(b, scores, 1)})}, {{"axis", 1}, {"largest", true}});
  Value *is_valid = b.op("Less", {scalar_like(b, scores, -HUGE_VAL), best.output(0)}),
        *zero = scalar_like(b, scores, 0);

  boxes = merge_axes(b, boxes, 1);
  Value* rows = b.op("Mod", {best.output(1), axis_size(b, boxes, 1)});
  boxes = b.op("Gather", {boxes, rows}, {{"axis", 1}, {"batch_dims", 1}});
  if (c.node.flag("clip_boxes", true)) boxes = clamp(b, boxes, zero, scalar_like(b, boxes, 1));
  Value* classes = cast(b, div(b, best.output(1), box_count), DType::f32);
  const auto valid = [&](Value* mask, Value* x) { return pad_to(b, where(b, mask, x, zero), 1, length); };
  return {valid(unsqueeze(b, is_valid, {2}), boxes), valid(is_valid, best.output(0)), valid(is_valid, classes),
          reduce(b, "ReduceSum", cast(b, is_valid, DType::i32), {1}, false)};
}

Values decode_greedily(Call& c) {
  const Attrs attrs{{"merge_repeated", c.node.flag("merge_repeated")}, {"blank", c.node.integer("blank_index", -1)}};
  return c.b.node("CTCGreedyDecode", c.inputs(), attrs).outputs();
}

Values search_beams(Call& c) {
  const Attrs attrs{{"merge_repeated", c.node.flag("merge_repeated", true)},
                    {"width", c.node.integer("beam_width")},
                    {"paths", c.node.integer("top_paths")}};
  return c.b.node("CTCBeamDecode", c.inputs(), attrs).outputs();
}

const ConverterRegistration kConverters{
    {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3", suppress},
    {"NonMaxSuppressionV4", [](Call& c) { return with_count(c, {suppress(c)}); }, "selected_indices valid_outputs"},
    {"NonMaxSuppressionV5", suppress_softly, "selected_indices selected_scores valid_outputs"},
    {"NonMaxSuppressionWithOverlaps", suppress_by_overlaps},
    {"CombinedNonMaxSuppression", suppress_combined, "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
    {"CTCGreedyDecoder", decode_greedily, "decoded_indices decoded_values decoded_shape log_probability"},
    {"CTCBeamSearchDecoder", search_beams,
     "decoded_indices*top_paths decoded_values*top_paths decoded_shape*top_paths log_probability"},
};

}  // namespace
}  // namespace treadle::core::tensorflow
