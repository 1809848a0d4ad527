// The objects that a model has already chosen, in an output each for boxes, scores and classes.
#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "vision/parsers/masks.h"
#include "vision/parsers/outputs.h"
#include "vision/parsers/selector.h"

namespace treadle::core::vision {
namespace {

constexpr float kMaskLevel = 0.5;

// One image's values of each list.
class Lists {
 public:
  Lists(const ListOutputs& outputs, const ParserInput& input)
      : outputs_(outputs),
        input_(input),
        has_batch_(input.outputs[outputs.scores].shape().size() > 1 &&
                   (!outputs.boxes || input.outputs[*outputs.boxes].shape().size() > 2)) {
    scores = read(outputs.scores);
    classes = read(outputs.classes);
    boxes = read(outputs.boxes);
    masks_ = read(outputs.masks);
    keypoints_ = read(outputs.keypoints);
    keypoint_scores_ = read(outputs.keypoint_scores);
    require(classes.size() == scores.size() && (!outputs.boxes || boxes.size() == 4 * scores.size()),
            "the numbers of boxes, scores and classes differ");
  }

  Plane mask(int64_t index) const {
    const Ints& shape = input_.outputs[*outputs_.masks].shape();
    const int64_t height = shape.size() > 2 ? shape.end()[-2] : 0, width = shape.size() > 2 ? shape.back() : 0;
    require(height * width > 0 && std::ssize(masks_) == std::ssize(scores) * height * width,
            "expected a mask for each of {} objects, found the shape {}", scores.size(), shape);
    return {masks_.data() + index * height * width, height, width};
  }

  std::vector<Keypoint> keypoints(int64_t index, bool is_y_first, const Point& unit) const {
    const Ints& shape = input_.outputs[*outputs_.keypoints].shape();
    const int64_t count = shape.size() > 2 ? shape.end()[-2] : 0, size = shape.size() > 2 ? shape.back() : 0;
    require((size == 2 || size == 3) && std::ssize(keypoints_) == std::ssize(scores) * count * size,
            "expected keypoints for each of {} objects, found the shape {}", scores.size(), shape);
    std::vector<Keypoint> points;
    for (int64_t k = index * count; k < (index + 1) * count; ++k) {
      const float* values = &keypoints_[k * size];
      const float score = k < std::ssize(keypoint_scores_) ? keypoint_scores_[k] : size == 3 ? values[2] : 1;
      points.push_back({values[is_y_first ? 1 : 0] * unit.x, values[is_y_first ? 0 : 1] * unit.y, score});
    }
    return points;
  }

  std::vector<float> scores, classes, boxes;

 private:
  std::vector<float> read(std::optional<size_t> output) const {
    if (!output) return {};
    return has_batch_ ? first_row(input_.outputs[*output]) : all_floats(input_.outputs[*output]);
  }

  const ListOutputs& outputs_;
  const ParserInput& input_;
  bool has_batch_;
  std::vector<float> masks_, keypoints_, keypoint_scores_;
};

// In the input's pixels.
std::array<float, 4> bounds_of_mask(const Plane& mask, const ParserInput& input) {
  PixelRange cells{mask.width, mask.height, 0, 0};
  for (int64_t y = 0; y < mask.height; ++y)
    for (int64_t x = 0; x < mask.width; ++x)
      if (mask.values[y * mask.width + x] > kMaskLevel)
        cells = {std::min(cells.left, x), std::min(cells.top, y), std::max(cells.right, x + 1), y + 1};
  const auto pixels = [](int64_t cell, int64_t count, int64_t size) {
    return static_cast<float>(cell * size) / static_cast<float>(count);
  };
  return {pixels(cells.left, mask.width, input.width), pixels(cells.top, mask.height, input.height),
          pixels(cells.right, mask.width, input.width), pixels(cells.bottom, mask.height, input.height)};
}

// A list of labels starts at `first_class`.
Parser make_lists(const ParserSetup& setup, int64_t first_class) {
  const std::optional<ListOutputs> outputs = find_lists(setup.names, setup.types);
  require(outputs.has_value(), "expected outputs for boxes, scores and classes, found {}", joined(setup.names));
  const Selector select(setup.settings, Labels::from(setup, first_class));
  const bool is_y_first = setup.settings.text("box-order") == "yxyx";
  return [select, is_y_first, outputs = *outputs](const ParserInput& input) {
    const Lists lists(outputs, input);
    const float count = outputs.count ? first_row(input.outputs[*outputs.count]).at(0) : HUGE_VALF;
    Candidates candidates;
    for (int64_t i = 0; i < std::ssize(lists.scores) && static_cast<float>(i) < std::round(count); ++i) {
      if (lists.classes[i] < 0 || !select.may_pass(lists.scores[i])) continue;
      candidates.push_back({outputs.boxes ? select.ordered(&lists.boxes[4 * i]) : bounds_of_mask(lists.mask(i), input),
                            select.class_of(lists.classes[i]), lists.scores[i], i});
    }
    return select(std::move(candidates), input, [&](const Candidate& c, const Point& unit, Finding& finding) {
      if (outputs.keypoints) finding.keypoints = lists.keypoints(c.index, is_y_first, unit);
      if (!outputs.masks) return;
      // torchvision pastes its masks into the image; the Object Detection API's cover their boxes.
      const Plane mask = lists.mask(c.index);
      if (!outputs.boxes || (mask.height == input.height && mask.width == input.width))
        cut_mask(finding, mask, kMaskLevel, input);
      else
        finding.mask = mask_of(mask, kMaskLevel);
    });
  };
}

Settings lists_defaults() {
  Settings settings = yolo_preprocessing();
  settings["overlap"] = "1";
  return settings;
}

const ParserRegistration kParsers({
    {"detections",
     {{"threshold", "0"}, {"overlap", "1"}, {"box-order", "yxyx"}},
     [](const ParserSetup& setup) { return make_lists(setup, 1); }},
    {"torchvision",
     {{"threshold", "0"}, {"overlap", "1"}, {"box-units", "pixels"}, {"deviation", "255"}},
     [](const ParserSetup& setup) { return make_lists(setup, 1); }},
    {"lists", lists_defaults(), [](const ParserSetup& setup) { return make_lists(setup, 0); }},
});

}  // namespace
}  // namespace treadle::core::vision
