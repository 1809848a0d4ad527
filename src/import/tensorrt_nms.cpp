// TensorRT's suppression plugins. They differ in whether a threshold is inclusive, and in what fills an unused row.

#include <algorithm>
#include <cmath>

#include "import/detection.h"
#include "import/tensorrt_plugins.h"

namespace treadle::core::tensorrt {
namespace {

Value* with_class_axis(Builder& b, Value* boxes) { return boxes->rank() == 3 ? unsqueeze(b, boxes, {2}) : boxes; }
Value* without_unit_axis(Builder& b, Value* scores) { return scores->rank() == 4 ? squeeze(b, scores, {3}) : scores; }
Value* clipped(Builder& b, Value* boxes) { return b.op(op::Clip, {boxes}, {{"alpha", 0.0}, {"beta", 1.0}}); }

Value* ordered_corners(Builder& b, Value* boxes) {
  const auto [first, second] = BoxHalves(b, boxes);
  return concat(b, {b.op(op::Min, {first, second}), b.op(op::Max, {first, second})}, -1);
}

Value* efficient_corners(Builder& b, const PluginNode& node) {
  const int64_t coding = node.integer("box_coding", 0);
  require(coding == 0 || coding == 1, "box_coding is {}, but must be 0 (corners) or 1 (centre and size)", coding);
  Value* boxes = with_class_axis(b, node.in(0));
  if (node.inputs.size() < 3) return coding == 0 ? boxes : corners_of(b, {b, boxes});
  Value* anchors = with_class_axis(b, node.in(2));
  if (coding == 1) return decode_boxes(b, boxes, {b, anchors});
  return add(b, ordered_corners(b, boxes), ordered_corners(b, anchors));
}

// What BatchedNMS and the SSD's NMS share, whose thresholds have different names.
Selection caffe_selection(const PluginNode& node, const std::string& score_field, const std::string& iou_field) {
  const bool is_in_pixels = !node.flag("isNormalized", true);
  require(!is_in_pixels || node.flag("caffeSemantics", true),
          "caffeSemantics=0 with isNormalized=0 measures boxes and their overlap in different ways, which is not "
          "supported\n  set isNormalized=1 and clipBoxes=0 for the usual intersection over union");
  return {.rows = node.integer("keepTopK"),
          .score_threshold = static_cast<float>(node.real(score_field)),
          .iou_threshold = static_cast<float>(node.real(iou_field)),
          .background = node.integer("backgroundLabelId", -1),
          .candidates_per_class = node.integer("topK"),
          .counts_last_pixel = is_in_pixels};
}

Value* labels_of(Builder& b, const Detections& found) {
  return cast(b, where(b, found.is_filled, found.classes, b.integer(-1)), found.boxes->dtype());
}

// Offsets [N, B, 1 or C, 4] from priors [1 or N, 2, B, 4], which are corners and their variances.
Value* decode_with_priors(Builder& b, const PluginNode& node, Value* offsets, Value* priors) {
  enum Code : uint8_t { kCorner, kCenterSize, kCornerSize, kTensorFlowCenter };
  const int64_t code = node.integer("codeType", kTensorFlowCenter);
  require(code >= kCorner && code <= kTensorFlowCenter, "there is no codeType {}", code);
  if (code == kTensorFlowCenter) offsets = gather(b, offsets, b.ints({1, 0, 3, 2}), -1);
  if (code == kTensorFlowCenter || !node.flag("varianceEncodedInTarget"))
    offsets = mul(b, offsets, unsqueeze(b, element(b, priors, 1, 1), {2}));
  Value* corners = unsqueeze(b, element(b, priors, 1, 0), {2});
  if (code == kCorner) return add(b, corners, offsets);
  const auto [low, high] = BoxHalves(b, corners);
  Value* size = sub(b, high, low);
  if (code == kCornerSize) return add(b, corners, mul(b, offsets, concat(b, {size, size}, -1)));
  return decode_boxes(b, offsets, {mul(b, add(b, low, high), 0.5), size});
}

}  // namespace

Values efficient_nms(Builder& b, const PluginNode& node) {
  const bool has_logits = node.flag("score_activation");
  double threshold = node.real("score_threshold", 0.5);
  if (has_logits)
    threshold = threshold <= 0 ? -HUGE_VAL : threshold >= 1 ? HUGE_VAL : std::log(threshold / (1 - threshold));
  const Detections found = select_detections(b, efficient_corners(b, node), without_unit_axis(b, node.in(1)),
                                             {.rows = node.integer("max_output_boxes", 100),
                                              .score_threshold = inclusive(threshold),
                                              .iou_threshold = inclusive(node.real("iou_threshold", 0.5)),
                                              .background = node.integer("background_class", -1),
                                              .ignores_classes = node.flag("class_agnostic")});
  Value* scores = found.scores;
  if (has_logits) scores = where(b, found.is_filled, b.op(op::Sigmoid, {scores}), scores);
  return {unsqueeze(b, found.count, {1}), found.boxes, scores, cast(b, found.classes, DType::i32)};
}

Values batched_nms(Builder& b, const PluginNode& node) {
  Value *boxes = with_class_axis(b, node.in(0)), *scores = without_unit_axis(b, node.in(1));
  const int64_t classes = node.integer("numClasses"), sets = node.flag("shareLocation", true) ? 1 : classes;
  scores = reshape(b, scores, int_vector(b, {axis_sizes(b, scores, 0, 2), b.integer(classes)}));
  boxes = reshape(b, boxes, int_vector(b, {axis_sizes(b, boxes, 0, 2), b.ints({sets, 4})}));
  const Detections found = select_detections(b, boxes, scores, caffe_selection(node, "scoreThreshold", "iouThreshold"));
  return {node.name == "BatchedNMS_TRT" ? found.count : unsqueeze(b, found.count, {1}),
          node.flag("clipBoxes", true) ? clipped(b, found.boxes) : found.boxes, found.scores, labels_of(b, found)};
}

// Rows [N, 1, keepTopK, 7] of image, label, score and corners; and their number, as [N, 1, 1, 1].
Values detection_output(Builder& b, const PluginNode& node) {
  const Floats order = node.find("inputOrder").value_or(Floats{0, 2, 1});
  require(std::ranges::is_permutation(order, Floats{0, 1, 2}), "inputOrder must hold 0, 1 and 2");
  const auto input = [&](int role) { return node.in(static_cast<int64_t>(order[role])); };
  Value *offsets = input(0), *scores = input(1), *priors = input(2);
  const int64_t classes = node.integer("numClasses"), sets = node.flag("shareLocation", true) ? 1 : classes;
  Value *batch = axis_size(b, scores, 0), *count = div(b, axis_size(b, flatten(b, priors, 1), 1), 8.0);
  priors = reshape(b, priors, int_vector(b, {axis_size(b, priors, 0), b.integer(2), count, b.integer(4)}));
  offsets = reshape(b, offsets, int_vector(b, {batch, count, b.ints({sets, 4})}));
  scores = reshape(b, scores, int_vector(b, {batch, count, b.integer(classes)}));
  if (node.flag("confSigmoid")) scores = b.op(op::Sigmoid, {scores});
  const Detections found = select_detections(b, decode_with_priors(b, node, offsets, priors), scores,
                                             caffe_selection(node, "confidenceThreshold", "nmsThreshold"));
  Value* images = expand(b, unsqueeze(b, cast(b, iota(b, batch), scores->dtype()), {1}), shape_of(b, found.scores));
  Value* rows = concat(b, {stack(b, {images, labels_of(b, found), found.scores}, 2), clipped(b, found.boxes)}, 2);
  return {unsqueeze(b, rows, {1}), unsqueeze(b, found.count, {1, 2, 3})};
}

}  // namespace treadle::core::tensorrt
