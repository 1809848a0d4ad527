// One output that holds all of each box's values: before NMS as YOLOv5 and YOLOv8 give them, or finished rows.
#include <algorithm>
#include <cmath>

#include "base/text_file.h"
#include "vision/parsers/masks.h"
#include "vision/parsers/outputs.h"
#include "vision/parsers/selector.h"

namespace treadle::core::vision {
namespace {

constexpr const char* kRemedy =
    "if values follow the scores, say so with --keypoints 17,3 or --box-order cxcywhr; or name another parser with "
    "--parser";

// The first output, by box and value.
class Table {
 public:
  Table(std::vector<float> values, int64_t size, bool has_columns)
      : values_(std::move(values)),
        size_(size),
        boxes_(std::ssize(values_) / size),
        box_stride_(has_columns ? 1 : size),
        value_stride_(has_columns ? boxes_ : 1) {}

  int64_t size() const { return size_; }
  int64_t boxes() const { return boxes_; }
  float operator()(int64_t box, int64_t value) const { return values_[box * box_stride_ + value * value_stride_]; }
  std::array<float, 4> four(int64_t box, int64_t first) const {
    return {(*this)(box, first), (*this)(box, first + 1), (*this)(box, first + 2), (*this)(box, first + 3)};
  }

 private:
  std::vector<float> values_;
  int64_t size_, boxes_, box_stride_, value_stride_;
};

// Gives each finding the mask and the keypoints that its last values stand for.
Findings select_with_extras(const Selector& select, Candidates candidates, const Table& table, const YoloExtras& extras,
                            const ParserInput& input) {
  if (extras.has_angle)
    for (Candidate& c : candidates) c.angle = table(c.index, table.size() - 1);
  const std::vector<float> prototypes =
      extras.coefficients > 0 && !candidates.empty() ? first_row(input.outputs[1]) : std::vector<float>();
  return select(std::move(candidates), input, [&](const Candidate& c, const Point& unit, Finding& finding) {
    int64_t next = table.size() - extras.count();
    std::vector<float> weights;
    while (std::ssize(weights) < extras.coefficients) weights.push_back(table(c.index, next++));
    if (!weights.empty())
      mix_mask(finding, {prototypes.data(), input.outputs[1].shape()[2], input.outputs[1].shape()[3]}, weights, input);
    for (int64_t k = 0; k < extras.keypoints; ++k, next += extras.keypoint_values)
      finding.keypoints.push_back({table(c.index, next) * unit.x, table(c.index, next + 1) * unit.y,
                                   extras.keypoint_values == 3 ? table(c.index, next + 2) : 1});
  });
}

// Whether YOLOv8's values are on the last axis. `size` is their number, or 0 if no labels tell it.
bool is_transposed(const Type& type, int64_t size) {
  constexpr int64_t kFewestBoxes = 300;
  if (!type.has_rank() || type.rank() != 3 || !type.dim(2).is_constant()) return false;
  if (size > 0) return type.dim(1) != size && type.dim(2) == size;
  return at_least(type.dim(1), std::max(type.dim(2).value(), kFewestBoxes)) != Truth::no;
}

// Version 5 gives [N, K, 4 + objectness + classes], and version 8 [N, 4 + classes, K] or its transpose.
Parser make_dense(const ParserSetup& setup, bool has_objectness) {
  const YoloExtras extras = yolo_extras(setup.settings, setup.types);
  const int64_t first_class = has_objectness ? 5 : 4, others = first_class + extras.count();
  const int64_t labelled = Labels::count(setup.settings, setup.class_names);
  const bool has_rows = has_objectness || is_transposed(setup.types[0], labelled == 0 ? 0 : labelled + others);
  const int64_t size = fixed_size(setup, 0, has_rows ? -1 : 1), classes = size - others;
  require(classes > 0, "expected a box and scores for each place, found the output {}", setup.types[0]);
  require(setup.settings.has("labels") || labelled == 0 || labelled == classes,
          "the model's metadata names {} classes, but its output {} has {} values for them; {}", labelled,
          setup.types[0], classes, kRemedy);
  const Selector select(setup.settings, Labels::exactly(setup, classes), kRemedy);
  return [=](const ParserInput& input) {
    const Table table(first_row(input.outputs[0]), size, !has_rows);
    Candidates candidates;
    for (int64_t i = 0; i < table.boxes(); ++i) {
      // No score of a box is above its objectness.
      const float objectness = has_objectness ? table(i, 4) : 1;
      if (has_objectness && !select.may_pass(objectness)) continue;
      int best = -1;
      for (int k = 0; k < classes; ++k) {
        const float score = table(i, first_class + k);
        if (select.may_pass(score) && (best < 0 || score > table(i, first_class + best))) best = k;
      }
      if (best < 0 || !select.may_pass(objectness * table(i, first_class + best))) continue;
      if (has_objectness && std::min(table(i, 2), table(i, 3)) < 0)
        select.misread("a box's size", std::min(table(i, 2), table(i, 3)));
      candidates.push_back(
          {select.ordered(table.four(i, 0).data()), best, objectness * table(i, first_class + best), i});
    }
    return select_with_extras(select, std::move(candidates), table, extras, input);
  };
}

// Where a finished row has what.
struct RowOrder {
  explicit RowOrder(const std::string& text) {
    for (const std::string& word : split(text, ",")) {
      std::optional<int64_t>& place = word == "box" ? box : word == "score" ? score : word == "class" ? label : image;
      require(!place && (&place != &image || word == "image"),
              "row-order: expected box, score, class and perhaps image, once each, found '{}'", text);
      place = size;
      size += word == "box" ? 4 : 1;
    }
    require(box && score && label, "row-order: expected box, score, class and perhaps image, found '{}'", text);
  }

  std::optional<int64_t> box, score, label, image;
  int64_t size = 0;
};

Parser make_rows(const ParserSetup& setup) {
  const RowOrder order(setup.settings.text("row-order", "box,score,class"));
  const YoloExtras extras = yolo_extras(setup.settings, setup.types);
  const int64_t size = order.size + extras.count();
  const Type& type = setup.types[0];
  require(!type.has_rank() || (type.rank() >= 2 && equal(type.dim(-1), size) != Truth::no),
          "expected the output '{}' to have rows of {} values, found {}; {}", setup.names[0], size, type, kRemedy);
  // After the rows, TAO's detectors give their number or, for each row and class, a mask of the box.
  const bool is_counted = setup.types.size() == 2 && !is_float(setup.types[1].dtype);
  const bool has_masks = setup.types.size() == 2 && setup.types[1].has_rank() && setup.types[1].rank() == 5;
  const Selector select(setup.settings, Labels::from(setup, 0), kRemedy);
  return [=](const ParserInput& input) {
    const treadle::Tensor& rows = input.outputs[0];
    const Table table(rows.shape().size() == 2 ? all_floats(rows) : first_row(rows), size, false);
    const float count = is_counted ? first_row(input.outputs[1]).at(0) : HUGE_VALF;
    Candidates candidates;
    for (int64_t i = 0; i < table.boxes() && static_cast<float>(i) < count; ++i) {
      if ((order.image && std::round(table(i, *order.image)) != 0) || table(i, *order.label) < 0 ||
          !select.may_pass(table(i, *order.score)))
        continue;
      candidates.push_back({select.ordered(table.four(i, *order.box).data()), select.class_of(table(i, *order.label)),
                            table(i, *order.score), i});
    }
    if (!has_masks) return select_with_extras(select, std::move(candidates), table, extras, input);
    const Ints& shape = input.outputs[1].shape();
    const std::vector<float> masks = first_row(input.outputs[1]);
    return select(std::move(candidates), input, [&](const Candidate& c, const Point&, Finding& finding) {
      if (c.index >= shape[1] || c.class_id >= shape[2]) select.misread("a class that has a mask", c.class_id);
      finding.mask =
          mask_of({&masks[(c.index * shape[2] + c.class_id) * shape[3] * shape[4]], shape[3], shape[4]}, 0.5F);
    });
  };
}

// Another parser, with these settings and its own defaults.
Parser make_as(const ParserSetup& setup, const std::string& name, const Settings& changes) {
  Settings all = changes;
  all["parser"] = name;
  all.insert(setup.settings.all().begin(), setup.settings.all().end());
  const ParserKind kind = parser_named(name);
  all.insert(kind.defaults.begin(), kind.defaults.end());
  return kind.make({SettingReader(all), setup.names, setup.types, setup.batch, setup.class_names});
}

// Six values can be corners, a score and a class, or what YOLOv5 gives for one class. The values tell which.
Parser make_rows_or_yolov5(const ParserSetup& setup) {
  const int64_t size = fixed_size(setup, 0, -1), labelled = Labels::count(setup.settings, setup.class_names);
  const bool is_ordered = setup.settings.has("box-order");
  const Parser corners = make_as(setup, "rows", {});
  const Parser centres = is_ordered ? corners : make_as(setup, "rows", {{"box-order", "cxcywh"}});
  const Parser dense = labelled <= 2 ? make_as(setup, labelled == 2 ? "yolov8" : "yolov5", {}) : corners;
  return [=](const ParserInput& input) {
    constexpr float kLargestFraction = 1.5;
    const Table table(first_row(input.outputs[0]), size, false);
    int64_t scored = 0, ordered = 0, ones = 0, fractions = 0;
    for (int64_t i = 0; i < table.boxes(); ++i) {
      if (!is_whole(table(i, 5))) return dense(input);
      if (!(table(i, 4) > kNoScore)) continue;
      const std::array<float, 4> box = table.four(i, 0);
      ++scored;
      ordered += box[0] <= box[2] && box[1] <= box[3];
      ones += std::round(table(i, 5)) == 1;
      fractions += std::ranges::max(box) <= kLargestFraction;
    }
    // A model of one class may be so sure of it that its score rounds to 1. RT-DETR gives centres, as fractions.
    if (ones == scored && 2 * ordered < scored) return dense(input);
    return (fractions == scored && 10 * ordered < 9 * scored ? centres : corners)(input);
  };
}

Settings with(Settings added) {
  added.merge(yolo_preprocessing());
  return added;
}

const ParserRegistration kParsers({
    {"yolov5", with({{"box-order", "cxcywh"}}), [](const ParserSetup& setup) { return make_dense(setup, true); }},
    {"yolov8", with({{"box-order", "cxcywh"}}), [](const ParserSetup& setup) { return make_dense(setup, false); }},
    {"rows", with({{"overlap", "1"}}), make_rows},
    {"rows-or-yolov5", with({}), make_rows_or_yolov5},
});

}  // namespace
}  // namespace treadle::core::vision
