#include "vision/parsers/selector.h"

#include <algorithm>
#include <cmath>

#include "vision/image.h"

namespace treadle::core::vision {
namespace {

constexpr double kThreshold = 0.25, kOverlap = 0.45, kMostOfAClass = 1000;

}  // namespace

Selector::Selector(const SettingReader& settings, Labels labels, std::string remedy)
    : settings_(settings),
      labels_(std::move(labels)),
      remedy_(std::move(remedy)),
      order_(settings.text("box-order")),
      lowest_(static_cast<float>(settings.real("threshold", kThreshold))) {
  for (const auto& [key, value] : settings.all())
    if (key.starts_with("threshold.")) lowest_ = std::min(lowest_, static_cast<float>(settings.real(key, 0)));
}

void Selector::misread(std::string_view expected, double found) const {
  throw Misread(settings_.text("parser"), expected, found, remedy_);
}

int Selector::class_of(float value) const {
  constexpr float kMostClasses = 1 << 24;
  if (!is_whole(value) || std::abs(value) > kMostClasses) misread("a class to be a whole number", value);
  return static_cast<int>(std::lround(value));
}

std::array<float, 4> Selector::ordered(const float* numbers) const {
  const float a = numbers[0], b = numbers[1], c = numbers[2], d = numbers[3];
  if (!std::isfinite(a + b + c + d)) misread("a box of finite numbers", a + b + c + d);
  if (order_ == "yxyx") return {b, a, d, c};
  if (order_.starts_with("cxcywh")) return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  return {a, b, c, d};
}

Point Selector::unit_of(const Candidates& candidates, const ParserInput& input) const {
  constexpr float kLargestFraction = 4;
  const std::string units = settings_.text("box-units", "auto");
  const auto is_large = [](const Candidate& c) { return std::ranges::max(c.box) > kLargestFraction; };
  if (units == "auto" ? std::ranges::any_of(candidates, is_large) : units == "pixels") return {1, 1};
  return {static_cast<float>(input.width), static_cast<float>(input.height)};
}

Candidates Selector::select_of_class(Candidates candidates, int id) const {
  const auto setting = [&](const std::string& key, double fallback) {
    return static_cast<float>(settings_.for_class(key, id, fallback));
  };
  const auto drop_below = [&](float least) {
    std::erase_if(candidates, [&](const Candidate& c) { return c.score < least; });
  };
  drop_below(setting("threshold", kThreshold));
  const std::string method = settings_.text("cluster", "nms");
  const Clustering clustering{setting("cluster-distance", 0), static_cast<int64_t>(setting("cluster-boxes", 0)),
                              setting("cluster-sum", 0)};
  if (clustering.boxes > 0 && method == "dbscan") candidates = merge_by_dbscan(candidates, clustering);
  if (clustering.boxes > 0 && method == "dbscan-nms") candidates = keep_dbscan_members(candidates, clustering);
  if (clustering.boxes > 0 && method == "rectangles") candidates = group_rectangles(candidates, clustering);
  drop_below(setting("cluster-threshold", 0));
  const int64_t most =
      std::min(static_cast<int64_t>(setting("top", kMostOfAClass)), settings_.integer("limit", INT64_MAX));
  const float overlap = method.ends_with("nms") ? setting("overlap", kOverlap) : 1;
  return order_ == "cxcywhr" && overlap < 1 ? suppress_turned(candidates, overlap, most)
                                            : suppress(candidates, overlap, most);
}

Findings Selector::operator()(Candidates candidates, const ParserInput& input, const Decorator& decorate) const {
  const auto sort = [&] { std::ranges::stable_sort(candidates, std::greater<>(), &Candidate::score); };
  sort();
  const Point unit = unit_of(candidates, input);
  std::map<int, Candidates> classes;
  for (Candidate& c : candidates) {
    c.box = {c.box[0] * unit.x, c.box[1] * unit.y, c.box[2] * unit.x, c.box[3] * unit.y};
    // Lists are padded with negative classes.
    if (c.class_id >= 0) classes[c.class_id].push_back(c);
  }
  candidates.clear();
  for (auto& [id, own] : classes)
    for (const Candidate& kept : select_of_class(std::move(own), id)) candidates.push_back(kept);
  std::ranges::stable_sort(candidates, {}, &Candidate::index);
  sort();
  candidates.resize(std::min(std::ssize(candidates), settings_.integer("limit", INT64_MAX)));

  Findings findings;
  for (const Candidate& c : candidates) {
    const Corners box = order_ == "cxcywhr" ? turned_corners(c) : corners_of(c.box[0], c.box[1], c.box[2], c.box[3]);
    findings.push_back({labels_[c.class_id], c.class_id, std::min(c.score, 1.F), box});
    if (decorate) decorate(c, unit, findings.back());
  }
  return findings;
}

Settings yolo_preprocessing() {
  return {{"deviation", "255"}, {"fit", "letterbox"}, {"fill", "114"}, {"longest", "640"}, {"multiple", "32"}};
}

}  // namespace treadle::core::vision
