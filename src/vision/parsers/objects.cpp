// Upright boxes with a class and a score, in the layouts that detectors give them.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "vision/image.h"
#include "vision/labels.h"
#include "vision/parser.h"

namespace treadle::core::vision {
namespace {

constexpr double kThreshold = 0.25, kOverlap = 0.45;

struct Candidate {
  std::array<float, 4> box;  // left, top, right, bottom
  int class_id;
  float score;

  float area() const { return std::max(box[2] - box[0], 0.F) * std::max(box[3] - box[1], 0.F); }
};
using Candidates = std::vector<Candidate>;

float overlap(const Candidate& a, const Candidate& b) {
  const float shared = Candidate{
      {std::max(a.box[0], b.box[0]), std::max(a.box[1], b.box[1]), std::min(a.box[2], b.box[2]),
       std::min(a.box[3],
                b.box[3])}}.area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

std::array<float, 4> ordered(const std::array<float, 4>& b, const std::string& order) {
  if (order == "yxyx") return {b[1], b[0], b[3], b[2]};
  if (order == "cxcywh") return {b[0] - b[2] / 2, b[1] - b[3] / 2, b[0] + b[2] / 2, b[1] + b[3] / 2};
  return b;
}

// What every layout shares: thresholds, suppression within each class, units and labels.
class Selector {
 public:
  Selector(const SettingReader& settings, std::optional<int64_t> classes)
      : settings_(settings), labels_(settings, classes) {
    for (const auto& [key, value] : settings.all())
      if (key.starts_with("threshold.")) lowest_ = std::min(lowest_, settings.real(key, 0));
  }

  // Whether a score is worth a candidate.
  bool may_pass(float score) const { return score >= lowest_; }

  Findings operator()(Candidates candidates, const ParserInput& input) const {
    std::ranges::stable_sort(candidates, std::greater<>(), &Candidate::score);
    const std::string units = settings_.text("box-units", "auto");
    const auto is_large = [](const Candidate& c) { return std::ranges::max(c.box) > 4; };
    const bool in_pixels = units == "auto" ? std::ranges::any_of(candidates, is_large) : units == "pixels";
    const float x = in_pixels ? 1 : static_cast<float>(input.width),
                y = in_pixels ? 1 : static_cast<float>(input.height);
    std::map<int, Class> classes;
    Findings findings;
    for (const Candidate& c : candidates) {
      if (!classes.contains(c.class_id)) classes[c.class_id] = class_of(c.class_id);
      Class& own = classes[c.class_id];
      if (c.score < own.threshold || static_cast<double>(own.kept.size()) >= own.top ||
          std::ranges::any_of(own.kept, [&](const Candidate& better) { return overlap(c, better) > own.overlap; }))
        continue;
      own.kept.push_back(c);
      findings.push_back({labels_[c.class_id], c.class_id, c.score,
                          corners_of(c.box[0] * x, c.box[1] * y, c.box[2] * x, c.box[3] * y)});
    }
    return findings;
  }

 private:
  struct Class {
    double threshold, top, overlap;
    Candidates kept;
  };

  Class class_of(int id) const {
    constexpr double kMostOfAClass = 1000;
    return {settings_.for_class("threshold", id, kThreshold), settings_.for_class("top", id, kMostOfAClass),
            settings_.for_class("overlap", id, kOverlap)};
  }

  SettingReader settings_;
  Labels labels_;
  double lowest_ = settings_.real("threshold", kThreshold);
};

std::optional<size_t> output_named(const ParserSetup& setup, const std::string& name) {
  for (size_t i = 0; i < setup.names.size(); ++i)
    if (setup.names[i].ends_with(name) || setup.names[i].ends_with(name + ":0"))
      if (setup.names[i].find("raw_") == std::string::npos) return i;
  return std::nullopt;
}

// The TensorFlow Object Detection API's outputs.
Parser make_detections(const ParserSetup& setup) {
  const auto boxes = output_named(setup, "detection_boxes"), scores = output_named(setup, "detection_scores");
  const auto classes = output_named(setup, "detection_classes"), count = output_named(setup, "num_detections");
  require(boxes && scores && classes,
          "expected the outputs detection_boxes, detection_scores and detection_classes, found {}",
          joined(setup.names));
  return [=, select = Selector(setup.settings, std::nullopt)](const ParserInput& input) {
    const std::vector<float> b = first_row(input.outputs[*boxes]), s = first_row(input.outputs[*scores]),
                             k = first_row(input.outputs[*classes]);
    require(b.size() == 4 * s.size() && k.size() == s.size(), "the numbers of boxes, scores and classes differ");
    const float found = count ? first_row(input.outputs[*count]).at(0) : HUGE_VALF;
    Candidates candidates;
    for (size_t i = 0; i < s.size() && static_cast<float>(i) < found; ++i)
      if (select.may_pass(s[i]))
        candidates.push_back({{b[4 * i + 1], b[4 * i], b[4 * i + 3], b[4 * i + 2]}, static_cast<int>(k[i]), s[i]});
    return select(candidates, input);
  };
}

int64_t fixed_size(const ParserSetup& setup, size_t output, int axis) {
  const Type& type = setup.types[output];
  require(type.has_rank() && type.rank() >= 3 && type.dim(axis).is_constant(),
          "expected the output '{}' to hold a fixed number of values for each box, found {}", setup.names[output],
          type);
  return type.dim(axis).value();
}

// Boxes [N, K, 4] and scores [N, K, classes], in either order.
Parser make_boxes(const ParserSetup& setup) {
  require(setup.types.size() == 2, "expected two outputs, boxes and scores, found {}; choose them with --output",
          joined(setup.names));
  const bool are_alike = fixed_size(setup, 0, -1) == fixed_size(setup, 1, -1);
  const size_t boxes = are_alike ? setup.names[1].find("box") != std::string::npos : fixed_size(setup, 1, -1) == 4;
  const int64_t classes = fixed_size(setup, 1 - boxes, -1);
  require(fixed_size(setup, boxes, -1) == 4, "expected boxes of four numbers, found {}", setup.types[boxes]);
  const std::string order = setup.settings.text("box-order"), background = setup.settings.text("background", "auto");
  // A list that is one short leaves out a background in first place.
  const bool lists_all = Labels::count(setup.settings) != classes - 1 || background == "last" || background == "none";
  const Selector select(setup.settings, lists_all ? std::optional(classes) : std::nullopt);
  return [=](const ParserInput& input) {
    const std::vector<float> b = first_row(input.outputs[boxes]), s = first_row(input.outputs[1 - boxes]);
    const int64_t count = std::ssize(b) / 4;
    require(std::ssize(s) == count * classes, "the numbers of boxes and of scores differ");
    const bool is_softmax =
        classes > 1 && std::abs(std::accumulate(s.begin(), s.end(), 0.0) / static_cast<double>(count) - 1) < 1e-3;
    const int64_t skipped = background == "first" || (background == "auto" && is_softmax) ? 0
                            : background == "last"                                        ? classes - 1
                                                                                          : -1;
    Candidates candidates;
    for (int64_t i = 0; i < count; ++i)
      for (int k = 0; k < classes; ++k)
        if (k != skipped && select.may_pass(s[i * classes + k]))
          candidates.push_back(
              {ordered({b[4 * i], b[4 * i + 1], b[4 * i + 2], b[4 * i + 3]}, order), k, s[i * classes + k]});
    return select(candidates, input);
  };
}

// Version 5 gives [N, K, 4 + objectness + classes], and version 8 [N, 4 + classes, K].
template <bool kHasObjectness>
Parser make_yolo(const ParserSetup& setup) {
  constexpr int kFirstClass = kHasObjectness ? 5 : 4;
  const int64_t size = fixed_size(setup, 0, kHasObjectness ? -1 : 1), classes = size - kFirstClass;
  require(classes > 0, "expected a box and scores for each place, found the output {}", setup.types[0]);
  return [=, select = Selector(setup.settings, classes)](const ParserInput& input) {
    const std::vector<float> values = first_row(input.outputs[0]);
    const int64_t count = std::ssize(values) / size;
    Candidates candidates;
    for (int64_t i = 0; i < count; ++i) {
      const auto at = [&](int64_t k) { return values[kHasObjectness ? i * size + k : k * count + i]; };
      int best = 0;
      for (int k = 1; k < classes; ++k)
        if (at(kFirstClass + k) > at(kFirstClass + best)) best = k;
      const float score = at(kFirstClass + best) * (kHasObjectness ? at(4) : 1);
      if (select.may_pass(score)) candidates.push_back({ordered({at(0), at(1), at(2), at(3)}, "cxcywh"), best, score});
    }
    return select(candidates, input);
  };
}

const Settings kYolo{
    {"deviation", "255"}, {"fit", "letterbox"}, {"fill", "114"}, {"longest", "640"}, {"multiple", "32"}};

const ParserRegistration kParsers({
    // The model has already chosen its boxes.
    {"detections", {{"threshold", "0"}, {"overlap", "1"}, {"box-units", "fractions"}}, make_detections},
    {"boxes", {{"mean", "127.5"}, {"deviation", "127.5"}}, make_boxes},
    {"yolov5", kYolo, make_yolo<true>},
    {"yolov8", kYolo, make_yolo<false>},
});

}  // namespace
}  // namespace treadle::core::vision
