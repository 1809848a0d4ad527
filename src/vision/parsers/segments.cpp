// Semantic segmentation: one finding, with a mask, for each class that has pixels.
#include <algorithm>
#include <cmath>

#include "vision/image.h"
#include "vision/labels.h"
#include "vision/parsers/masks.h"

namespace treadle::core::vision {
namespace {

constexpr int kNoClass = -1;

// The first image's output, a channel after another.
struct Planes {
  Planes(const ParserInput& input, const std::string& layout) : values(first_row(input.outputs[0])) {
    const Ints& shape = input.outputs[0].shape();
    require(shape.size() == 3 || shape.size() == 4, "expected the output '{}' to be a map, found the shape {}",
            input.ports[0].name, shape);
    const auto distortion = [&](int64_t rows, int64_t columns) {
      return std::abs(std::log(static_cast<double>(rows * input.width) / static_cast<double>(columns * input.height)));
    };
    const bool is_interleaved =
        shape.size() == 4 &&
        (layout == "auto" ? distortion(shape[1], shape[2]) < distortion(shape[2], shape[3]) : layout == "hwc");
    count = shape.size() == 3 ? 1 : shape[is_interleaved ? 3 : 1];
    height = shape.end()[is_interleaved ? -3 : -2];
    width = shape.end()[is_interleaved ? -2 : -1];
    require(!values.empty(), "expected the output '{}' to be a map, found the shape {}", input.ports[0].name, shape);
    if (!is_interleaved) return;
    const std::vector<float> interleaved = values;
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i % count * height * width + i / count] = interleaved[i];
  }

  Plane operator[](int64_t k) const { return {values.data() + k * height * width, height, width}; }
  // The one that a pixel of the input lies in.
  int64_t cell(int64_t pixel, const ParserInput& input) const {
    return pixel / input.width * height / input.height * width + pixel % input.width * width / input.width;
  }

  std::vector<float> values;
  int64_t count, height, width;
};

// By pixel of the input.
struct ClassMap {
  std::vector<int> classes;
  std::vector<float> scores;
};

ClassMap read_classes(const Planes& planes, const ParserInput& input) {
  ClassMap map{{}, std::vector<float>(input.width * input.height, 1)};
  for (int64_t pixel = 0; pixel < std::ssize(map.scores); ++pixel)
    map.classes.push_back(
        static_cast<int>(std::clamp<float>(planes.values[planes.cell(pixel, input)], kNoClass, 1 << 24)));
  return map;
}

// The probability of each cell's best class.
std::vector<float> confidences(const Planes& planes, bool are_logits) {
  const int64_t cells = planes.height * planes.width;
  std::vector<float> best(cells, -HUGE_VALF), sums(cells);
  for (int64_t k = 0; k < planes.count; ++k)
    for (int64_t i = 0; i < cells; ++i) best[i] = std::max(best[i], planes[k].values[i]);
  if (!are_logits) return best;
  for (int64_t k = 0; k < planes.count; ++k)
    for (int64_t i = 0; i < cells; ++i) sums[i] += std::exp(planes[k].values[i] - best[i]);
  for (float& sum : sums) sum = 1 / sum;
  return sums;
}

// Scores are interpolated before the best is taken, so that a coarse map gives smooth outlines.
ClassMap choose_classes(const Planes& planes, const ParserInput& input, std::optional<float> threshold) {
  const bool are_logits = !std::ranges::all_of(planes.values, [](float value) { return value >= 0 && value <= 1; });
  const int64_t pixels = input.width * input.height;
  ClassMap map{std::vector(pixels, kNoClass), std::vector(pixels, -HUGE_VALF)};
  for (int k = 0; k < planes.count; ++k) {
    const std::vector<float> sampled = sample(planes[k], {0, 0, input.width, input.height}, input);
    for (int64_t i = 0; i < pixels; ++i) {
      if (!(sampled[i] > map.scores[i])) continue;
      map.scores[i] = sampled[i];
      map.classes[i] = k;
    }
  }
  const std::vector<float> by_cell = planes.count > 1 ? confidences(planes, are_logits) : std::vector<float>();
  const float least = threshold.value_or(planes.count == 1 ? 0.5F : 0);
  for (int64_t i = 0; i < pixels; ++i) {
    float& score = map.scores[i];
    score = planes.count > 1 ? by_cell[planes.cell(i, input)] : are_logits ? sigmoid(score) : score;
    if (!(score > least)) map.classes[i] = kNoClass;
  }
  return map;
}

Findings findings_of(const ClassMap& map, const ParserInput& input, const Labels& labels,
                     const std::function<bool(int)>& is_background) {
  struct Segment {
    PixelRange bounds{INT64_MAX, INT64_MAX, 0, 0};
    double scores = 0, pixels = 0;
  };
  std::map<int, Segment> segments;
  for (int64_t i = 0; i < std::ssize(map.classes); ++i) {
    Segment& segment = segments[map.classes[i]];
    const int64_t x = i % input.width, y = i / input.width;
    segment.bounds = {std::min(segment.bounds.left, x), std::min(segment.bounds.top, y),
                      std::max(segment.bounds.right, x + 1), y + 1};
    segment.scores += map.scores[i];
    ++segment.pixels;
  }
  Findings findings;
  for (const auto& [id, segment] : segments) {
    if (id == kNoClass || is_background(id)) continue;
    const PixelRange& at = segment.bounds;
    const treadle::Tensor mask(DType::u8, {at.height(), at.width()});
    auto next = mask.values<uint8_t>().begin();
    for (int64_t y = at.top; y < at.bottom; ++y)
      for (int64_t x = at.left; x < at.right; ++x) *next++ = map.classes[y * input.width + x] == id;
    const Corners box = corners_of(static_cast<float>(at.left), static_cast<float>(at.top),
                                   static_cast<float>(at.right), static_cast<float>(at.bottom));
    findings.push_back({.text = labels[id],
                        .class_id = id,
                        .score = static_cast<float>(segment.scores / segment.pixels),
                        .box = box,
                        .mask = mask});
  }
  return findings;
}

Parser make_parser(const ParserSetup& setup) {
  const SettingReader& settings = setup.settings;
  const std::string layout = settings.text("map-layout", "auto"), background = settings.text("background", "auto");
  const auto threshold =
      settings.has("threshold") ? std::optional(static_cast<float>(settings.real("threshold", 0))) : std::nullopt;
  return [=, labels = Labels::from(setup, 0)](const ParserInput& input) {
    const Planes planes(input, layout);
    const bool holds_classes = planes.count == 1 && !is_float(input.outputs[0].dtype());
    ClassMap map = holds_classes ? read_classes(planes, input) : choose_classes(planes, input, threshold);
    // With one label, a map of classes says yes or no; with two, a single channel is the second's.
    const int shift = holds_classes && labels.size() == 1                         ? -1
                      : !holds_classes && planes.count == 1 && labels.size() == 2 ? 1
                                                                                  : 0;
    for (int& id : map.classes) id = id == kNoClass ? id : id + shift;
    const int64_t last = (holds_classes ? labels.size() : planes.count) - 1;
    return findings_of(map, input, labels, [&](int id) {
      return background == "auto" ? labels.is_background(id)
                                  : background != "none" && id == (background == "first" ? 0 : last);
    });
  };
}

const ParserRegistration kParsers(
    {{"segments", {{"mean", "123.675,116.28,103.53"}, {"deviation", "58.395,57.12,57.375"}}, make_parser}});

}  // namespace
}  // namespace treadle::core::vision
