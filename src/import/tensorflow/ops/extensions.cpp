// Ops from outside TensorFlow's core: those of TensorFlow Lite, of contrib and Addons, and TensorRT's plugins.

#include "base/text_file.h"
#include "import/detection.h"
#include "import/tensorflow/converter.h"
#include "import/tensorrt_plugins.h"
#include "tf_graph.pb.h"

namespace treadle::core::tensorflow {
namespace {

// The centres and sizes of the anchors are (y, x, height, width), and what follows a box's offsets is keypoints.
Value* decoded_boxes(Call& c) {
  Builder& b = c.b;
  Floats scales;
  for (const char* name : {"y_scale", "x_scale", "h_scale", "w_scale"}) scales.push_back(c.node.at(name).f());
  Value* offsets = div(b, slice(b, c.in(0), -1, 0, 4), b.constant(Tensor::from_doubles(DType::f32, {4}, scales)));
  return unsqueeze(b, decode_boxes(b, offsets, {b, c.in(2)}), {2});
}

// The boxes, their classes, their scores and their number, all as floats.
Values detection_post_process(Call& c) {
  Builder& b = c.b;
  const int64_t classes = c.node.integer("num_classes"), per_box = c.node.integer("max_classes_per_detection", 1);
  require(classes > 0, "the number of classes must be positive");
  require(per_box == 1, "max_classes_per_detection is {}; only 1 is supported", per_box);
  const bool is_regular = c.node.flag("use_regular_nms");
  Value* scores = slice(b, c.in(1), -1, -classes, kOpenEnd);  // past the background's, if it has any
  const Detections found =
      select_detections(b, decoded_boxes(c), scores,
                        {.rows = c.node.integer("max_detections"),
                         .score_threshold = inclusive(c.node.at("nms_score_threshold").f()),
                         .iou_threshold = c.node.at("nms_iou_threshold").f(),
                         .kept_per_class = is_regular ? c.node.integer("detections_per_class", 100) : kMaxDimension,
                         .ignores_classes = !is_regular});
  return {found.boxes, cast(b, found.classes, DType::f32), found.scores, cast(b, found.count, DType::f32)};
}

// Later versions added the size, and then the fill value.
Value* projective_transform(Call& c) {
  Builder& b = c.b;
  const std::string interpolation = c.node.text("interpolation");
  require(interpolation == "NEAREST" || interpolation == "BILINEAR", "there is no interpolation '{}'", interpolation);
  Value* size = c.count() > 2 ? c.in(2) : axis_sizes(b, c.in(0), 1, 3);
  Value* outside = cast(b, c.count() > 3 ? c.in(3) : b.integer(0), c.in(0)->dtype());
  return b.op("ProjectiveTransform", {c.in(0), c.in(1), size, outside},
              {{"nearest", interpolation == "NEAREST"}, {"outside", lower_case(c.node.text("fill_mode", "CONSTANT"))}});
}

// The file's value is a union, so all but one member are empty.
std::optional<Floats> plugin_field(const SourceNode& node, const std::string& field) {
  for (const std::string_view suffix : tensorrt::kFieldSuffixes) {
    const schema::AttrValue* value = node.find(field + std::string(suffix));
    if (!value) continue;
    if (!value->has_list()) return Floats{value->b() ? 1 : value->f() + static_cast<double>(value->i())};
    Floats numbers(value->list().i().begin(), value->list().i().end());
    numbers.insert(numbers.end(), value->list().f().begin(), value->list().f().end());
    return numbers;
  }
  return std::nullopt;
}

Values plugin(Call& c) {
  const auto find = [&](const std::string& field) { return plugin_field(c.node, field); };
  return tensorrt::find_plugin(c.node.op)(c.b, {c.node.op, c.count() > 0 ? c.inputs() : Values(), find});
}

const ConverterRegistration kConverters{
    {"TFLite_Detection_PostProcess", detection_post_process, "boxes classes scores count"},
    {"GatherTree Addons>GatherTree", [](Call& c) { return c.b.op("GatherTree", c.inputs()); }},
    {"ImageProjectiveTransform ImageProjectiveTransformV2 ImageProjectiveTransformV3 Addons>ImageProjectiveTransformV2",
     projective_transform},
    {"BatchedNMS_TRT BatchedNMSDynamic_TRT EfficientNMS_TRT", plugin, "count boxes scores classes"},
    {"NMS_TRT", plugin, "detections count"},
    {"FlattenConcat_TRT InstanceNormalization_TRT LReLU_TRT", [](Call& c) { return plugin(c)[0]; }},
    // Graphsurgeon makes one edge stand for the anchors of all layers.
    {"GridAnchor_TRT GridAnchorRect_TRT", [](Call& c) { return concat(c.b, plugin(c), 2); }},
};

}  // namespace
}  // namespace treadle::core::tensorflow
