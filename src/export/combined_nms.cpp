#include "ops/combined_nms.h"

#include <cmath>

#include "export/writer.h"
#include "ops/compose.h"

namespace treadle::core::onnx {
namespace {

using Clip = CombinedNms::Clip;

// A box that is out of the running has the score -infinity.
Texts export_combined(Writer& w, Builder& b, Node& node) {
  const CombinedNms nms = CombinedNms::of(node.attrs);
  Value *zero = b.scalar(DType::f32, 0), *lowest = b.scalar(DType::f32, -HUGE_VAL);
  // Each class of each image becomes an image of its own: [N, C, B].
  Value* scores = transpose(b, node.input(1), {0, 2, 1});
  Value* boxes =
      expand(b, transpose(b, node.input(0), {0, 2, 1, 3}), int_vector(b, {shape_of(b, scores), b.integer(4)}));
  Value* clipped = nms.clip == Clip::never ? boxes : clamp(b, boxes, zero, b.scalar(DType::f32, 1));
  const auto side = [&](int axis) { return sub(b, element(b, clipped, 3, axis + 2), element(b, clipped, 3, axis)); };
  const auto without_empty = [&](Value* all) {
    return where(b, b.op(op::Less, {zero, mul(b, side(0), side(1))}), all, lowest);
  };
  Value* lanes = unsqueeze(b, merge_axes(b, nms.clip == Clip::before ? without_empty(scores) : scores, 0), {1});
  Value* kept = b.op(op::NonMaxSuppression,
                     {merge_axes(b, nms.clip == Clip::before ? clipped : boxes, 0), lanes, b.integer(nms.per_class),
                      b.scalar(DType::f32, nms.iou), b.scalar(DType::f32, nms.threshold)});
  Value* left =
      reshape(b, b.op(op::ScatterND, {fill_like(b, lanes, -HUGE_VAL), kept, b.op(op::GatherND, {lanes, kept})}),
              shape_of(b, scores));
  left = merge_axes(b, nms.clip == Clip::after ? without_empty(left) : left, 1);

  // Spare rows make sure that there are enough to choose from.
  Value* images = axis_size(b, scores, 0);
  left = concat(b, {left, fill(b, int_vector(b, {images, b.integer(nms.total)}), DType::f32, -HUGE_VAL)}, 1);
  clipped = concat(
      b, {merge_axes(b, clipped, 1), fill(b, int_vector(b, {images, b.ints({nms.total, 4})}), DType::f32, 0)}, 1);
  const Node& best = b.node(op::TopK, {left, b.integer(nms.total)}, {{"axis", 1}, {"largest", true}});
  Value* is_found = b.op(op::Less, {lowest, best.output(0)});
  Value* best_boxes = b.op(op::Gather, {clipped, best.output(1)}, {{"axis", 1}, {"batch_dims", 1}});
  Value* classes = cast(b, div(b, best.output(1), b.op(op::Max, {axis_size(b, scores, 2), b.integer(1)})), DType::f32);
  return w(Values{where(b, unsqueeze(b, is_found, {2}), best_boxes, zero), where(b, is_found, best.output(0), zero),
                  where(b, is_found, classes, zero),
                  reduce(b, op::ReduceSum, cast(b, is_found, DType::i32), {1}, false)});
}

const ExporterRegistration kExporters{{op::CombinedNMS, export_combined}};

}  // namespace
}  // namespace treadle::core::onnx
