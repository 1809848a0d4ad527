#include <algorithm>
#include <cmath>
#include <numbers>

#include "cpu/suppressor.h"
#include "vision/parsers/candidate.h"

namespace treadle::core::vision {
namespace {

// The normal distribution with a box's mean and covariance.
struct Gaussian {
  explicit Gaussian(const Candidate& c) : x((c.box[0] + c.box[2]) / 2), y((c.box[1] + c.box[3]) / 2) {
    const double along = c.width() * c.width() / 12, across = c.height() * c.height() / 12;
    const double cosine = std::cos(c.angle), sine = std::sin(c.angle);
    xx = along * cosine * cosine + across * sine * sine;
    yy = along * sine * sine + across * cosine * cosine;
    xy = (along - across) * cosine * sine;
    spread = std::sqrt(along * across);
  }

  double x, y, xx, yy, xy;
  double spread;  // the root of the covariance's determinant
};

// One less the Hellinger distance.
double probabilistic_iou(const Gaussian& a, const Gaussian& b) {
  constexpr double kTiny = 1e-7;
  const double xx = a.xx + b.xx, yy = a.yy + b.yy, xy = a.xy + b.xy, dx = a.x - b.x, dy = a.y - b.y;
  const double determinant = xx * yy - xy * xy + kTiny;
  const double bhattacharyya = (xx * dy * dy + yy * dx * dx - 2 * xy * dx * dy) / determinant / 4 +
                               std::log(determinant / (4 * a.spread * b.spread + kTiny)) / 2;
  return 1 - std::sqrt(1 - std::exp(-std::max(bhattacharyya, 0.0)));
}

}  // namespace

Candidates suppress(const Candidates& candidates, float overlap, int64_t limit) {
  cpu::Suppressor suppressor;
  for (int32_t i = 0; i < std::ssize(candidates); ++i) suppressor.add(candidates[i].box, candidates[i].score, i);
  Candidates kept;
  for (const int32_t i : suppressor.select(overlap, limit)) kept.push_back(candidates[i]);
  return kept;
}

Candidates suppress_turned(const Candidates& candidates, float overlap, int64_t limit) {
  std::vector<Gaussian> better;
  Candidates kept;
  for (const Candidate& candidate : candidates) {
    if (std::ssize(kept) >= limit) break;
    const Gaussian own(candidate);
    if (std::ranges::none_of(better, [&](const Gaussian& other) { return probabilistic_iou(own, other) > overlap; }))
      kept.push_back(candidate);
    better.push_back(own);
  }
  return kept;
}

Corners turned_corners(const Candidate& candidate) {
  int quarters = 0;
  const float angle = std::remquo(candidate.angle, std::numbers::pi_v<float> / 2, &quarters);
  const float half_width = (quarters % 2 == 0 ? candidate.width() : candidate.height()) / 2;
  const float half_height = (quarters % 2 == 0 ? candidate.height() : candidate.width()) / 2;
  const float x = (candidate.box[0] + candidate.box[2]) / 2, y = (candidate.box[1] + candidate.box[3]) / 2;
  const auto corner = [&](float right, float down) {
    return Point{x + right * std::cos(angle) - down * std::sin(angle),
                 y + right * std::sin(angle) + down * std::cos(angle)};
  };
  return {corner(-half_width, -half_height), corner(half_width, -half_height), corner(half_width, half_height),
          corner(-half_width, half_height)};
}

}  // namespace treadle::core::vision
