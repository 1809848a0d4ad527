#include "vision/choice/layouts.h"

#include <algorithm>

#include "base/text.h"
#include "ops/recurrent.h"
#include "vision/labels.h"
#include "vision/model_inputs.h"
#include "vision/parsers/outputs.h"

namespace treadle::core::vision {
namespace {

constexpr int64_t kCocoClasses = 80, kRowValues = 6;

class LayoutFinder {
 public:
  LayoutFinder(const Model& model, const SettingReader& settings, const SelfDescription& description)
      : model_(model), settings_(settings), description_(description), input_(ModelInputs(model).image_type()) {
    for (const Value* output : model.graph->results()) types_.push_back(output->type);
    require(!types_.empty(), "the model has no output");
    first_ = types_[0].shape.value_or(Dims());
    const Dims dims = input_.shape.value_or(Dims());
    is_channels_last_ = dims.size() == 4 && dims[3] == 3;
    if (dims.size() == 4) sides_ = to_ints({dims[is_channels_last_ ? 1 : 2], dims[is_channels_last_ ? 2 : 3]});
  }

  OutputLayout find() const {
    if (const std::optional<ListOutputs> lists = find_lists(model_.output_names, types_)) return of_lists(*lists);
    if (find_coverage(types_)) return {"detectnet", "the outputs are a grid of scores and one of boxes"};
    if (has_logits_and_boxes(model_.output_names)) return {"detr", "the outputs are named as DETR's logits and boxes"};
    if (types_.size() == 2 && std::ranges::any_of(types_, holds_boxes))
      return {"boxes", "the outputs are boxes, and scores by box and class"};
    const auto longer =
        first_.empty() ? 0 : std::count_if(first_.begin() + 1, first_.end(), [](const Dim& dim) { return dim != 1; });
    if (first_.size() >= 2 && longer <= 1) return {"classes", "the output has one value for each class"};
    if (reads_lines()) return find_text_layout(model_, settings_);
    if (longer == 2 && !is_float(types_[0].dtype) && is_map_sized())
      return {"segments", "the output is a map of integers"};
    if (first_.size() == 4 && longer == 2 && first_[3] == 7)
      return {"rows", "the output has rows of seven, as an SSD's", {{"row-order", "image,class,score,box"}}};
    if (first_.size() == 4 && longer == 2) return {"db", "the output is a map of one channel"};
    if (first_.size() == 4 && is_map_sized()) return {"segments", "the output is a map of several channels"};
    if (first_.size() == 3 && is_float(types_[0].dtype)) return of_yolo();
    refuse("name its parser with --parser");
  }

 private:
  [[noreturn]] void refuse(std::string_view remedy) const {
    fail("cannot tell what the output '{}', {}, holds; {}", model_.output_names[0], types_[0], remedy);
  }

  // No detector has a recurrence.
  bool reads_lines() const {
    return first_.size() == 3 && description_.source.empty() &&
           std::ranges::any_of(model_.graph->nodes(), [](const Node* node) { return is_recurrent(*node); });
  }

  // A detector's raw heads are coarser than a map of classes, and there are several of different sizes.
  bool is_map_sized() const {
    constexpr int64_t kCoarsestMap = 8;
    const auto is_other_head = [&](const Type& type) {
      const Dims dims = type.shape.value_or(Dims());
      return dims.size() == 4 && dims != first_ &&
             (to_ints(dims) || (dims[1].is_constant() && dims[1] == first_[1] && !has_output("aux")));
    };
    if (std::ranges::any_of(types_, is_other_head)) return false;
    // A head has at least a box, an objectness and a class.
    if (first_.size() == 3 || at_least(first_[is_channels_last_ ? 3 : 1], kRowValues) == Truth::no) return true;
    const Dim& side = first_[2];
    return !sides_ || !side.is_constant() || side.value() * kCoarsestMap >= std::ranges::min(*sides_);
  }

  bool has_output(const std::string& name) const { return find_port(model_.output_names, name) >= 0; }

  OutputLayout of_lists(const ListOutputs& lists) const {
    const Type& scores = types_[lists.scores];
    const std::string boxes = lists.boxes ? model_.output_names[*lists.boxes] : "";
    // TensorRT's plugins use TensorFlow's names too, but count in [N, 1].
    const bool is_tensorrt = lists.count && types_[*lists.count].shape.value_or(Dims()).size() == 2;
    const bool has_tensorflow_name = boxes.find("detection_boxes") != std::string::npos;
    if (!is_tensorrt && (has_tensorflow_name ? is_float(types_[lists.classes].dtype) || is_channels_last_
                                             : is_channels_last_ && lists.count))
      return {"detections", "the outputs are those of TensorFlow's detectors"};
    if (scores.has_rank() && scores.rank() == 1 && !lists.count)
      return {"torchvision", "the outputs are boxes, labels and scores with no batch axis"};
    OutputLayout layout{"lists", "the outputs are lists of boxes, scores and classes"};
    if (lists.count) layout.settings["threshold"] = "0";
    if (model_.input_names.size() > 1) layout.settings["fit"] = "stretch";
    return layout;
  }

  // Of a head with one box for each cell, at the strides 8, 16 and 32.
  bool is_anchor_free(const Dim& boxes) const {
    if (!sides_) return false;
    int64_t cells = 0;
    for (const int64_t stride : {8, 16, 32}) cells += (*sides_)[0] / stride * ((*sides_)[1] / stride);
    return boxes == cells;
  }

  OutputLayout of_rows(std::string parser, std::string reason) const {
    constexpr int64_t kMostChosenBoxes = 300;
    OutputLayout layout{std::move(parser), std::move(reason)};
    const bool has_chosen = description_.is_ultralytics || has_op(model_, op::TopK) ||
                            has_op(model_, op::NonMaxSuppression) ||
                            (first_[1].is_constant() && first_[1].value() <= kMostChosenBoxes);
    if (!has_chosen) layout.settings["overlap"] = "0.45";
    return layout;
  }

  OutputLayout of_columns(std::string reason) const {
    OutputLayout layout{"yolov8", std::move(reason)};
    if (description_.is_ultralytics) layout.settings["overlap"] = "0.7";
    return layout;
  }

  OutputLayout of_yolo() const {
    const int64_t extras = yolo_extras(settings_, types_).count();
    const int64_t classes = Labels::count(settings_, description_.class_names);
    const Dim &outer = first_[1], &inner = first_[2];
    const std::string fitting = fmt::format("the output has a box and {} scores for each place", classes);
    const std::string finished = "the output has a box, a score and a class in each row";
    const bool is_end_to_end = model_.metadata.contains("end2end") && model_.metadata.at("end2end") == "True";
    if (classes > 0 && outer == 4 + classes + extras && !(is_end_to_end && inner == kRowValues + extras))
      return of_columns(fitting);
    if (inner == kRowValues + extras && description_.is_ultralytics) return of_rows("rows", finished);
    if (inner == kRowValues + extras && (is_end_to_end || at_least(outer, inner) != Truth::no || outer.value() < 5))
      return of_rows("rows-or-yolov5",
                     finished + " if its sixth values are whole numbers, and is otherwise YOLOv5's for one class");
    if (classes > 0 && inner == 4 + classes + extras) return of_columns(fitting);
    // The values of a box are fewer than the boxes.
    if (!inner.is_constant() || at_least(outer, inner) == Truth::no)
      return of_columns("the output has a column for each box");
    if (classes == 0 && inner == 4 + kCocoClasses + extras)
      return of_columns("the output has a box and COCO's 80 scores in each row");
    if (classes == 0 && inner != 5 + kCocoClasses + extras && is_anchor_free(outer))
      refuse(
          "give --parser yolov5 if a box's fifth value is its objectness, --parser yolov8 if it is a class's score, or "
          "--labels");
    return {"yolov5", "the output has a row for each box"};
  }

  const Model& model_;
  const SettingReader& settings_;
  const SelfDescription& description_;
  Type input_;
  bool is_channels_last_;
  std::optional<Ints> sides_;  // of the input, if they are fixed
  std::vector<Type> types_;
  Dims first_;
};

}  // namespace

bool has_op(const Model& model, OpHandle op) {
  bool found = false;
  for_each_node(*model.graph, [&](const Node& node) { found = found || node.is(op); });
  return found;
}

OutputLayout find_layout(const Model& model, const SettingReader& settings, const SelfDescription& description) {
  return LayoutFinder(model, settings, description).find();
}

}  // namespace treadle::core::vision
