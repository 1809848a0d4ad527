#include "vision/tracking/motion.h"

#include <algorithm>
#include <cmath>

namespace treadle::core::vision {
namespace {

// The shares of an error that a sighting corrects.
constexpr float kPositionGain = 0.6F, kVelocityGain = 0.2F, kUsualVelocityGain = 0.1F;
constexpr float kSizeGain = 0.5F, kShrinkGain = 0.03F;
// Sightings in a row after which a box that is too short is taken for the object's new shape.
constexpr int kLongestHiding = 100;
// A size that is off by more than this share has lost or gained an edge.
constexpr float kSizeNoise = 0.06F;
// An edge's wrong pace counts as the distance that it would add up to in this many frames.
constexpr float kPaceFrames = 4;
constexpr float kSliverLikeness = 0.15F;

float nearer_zero(float a, float b) { return std::abs(a) < std::abs(b) ? a : b; }

Bounds grown(const Bounds& box, float share) {
  const float x = share * (box[2] - box[0]), y = share * (box[3] - box[1]);
  return {box[0] - x, box[1] - y, box[2] + x, box[3] + y};
}

}  // namespace

float area_of(const Bounds& box) { return std::max(box[2] - box[0], 0.F) * std::max(box[3] - box[1], 0.F); }

float overlap_of(const Bounds& a, const Bounds& b) {
  return area_of({std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
}

Motion::Motion(const Bounds& first) : last_seen_(first) {
  for (const int i : {0, 1}) axes_[i] = {(first[i] + first[i + 2]) / 2, std::max(first[i + 2] - first[i], 1.F)};
}

void Motion::predict() {
  for (Axis& axis : axes_) axis.centre += axis.velocity;
  ++frames_since_seen_;
}

void Motion::correct(const Bounds& seen, bool is_crowded) {
  const auto size_of = [&](int i) { return std::max(seen[i + 2] - seen[i], 1.F); };
  // Distance changes both sides alike, where an obstacle mostly shortens one.
  const float across = size_of(0) / axes_[0].size - 1, down = size_of(1) / axes_[1].size - 1;
  const float growth =
      std::abs(across - down) < kSizeNoise && across * down > 0 && !is_crowded ? nearer_zero(across, down) : 0;
  // The first sightings are averaged, since nothing is known yet of the velocity.
  const float early = 1 / static_cast<float>(sightings_);
  for (const int i : {0, 1}) {
    Axis& axis = axes_[i];
    axis.size *= 1 + kSizeGain * growth;
    const float excess = size_of(i) - axis.size;
    const bool is_whole = std::abs(excess) <= kSizeNoise * axis.size || (excess > 0 && !is_crowded);
    const float shift = (seen[i] + seen[i + 2]) / 2 - axis.centre;
    const std::array errors{shift - excess / 2, shift + excess / 2};
    // The object's own edge is where it was expected and keeps its pace, where an obstacle's does not.
    const auto surprise = [&](int edge) {
      const float pace = seen[i + 2 * edge] - last_seen_[i + 2 * edge];
      const float lag = frames_since_seen_ == 1 ? std::min(std::abs(pace - axis.usual_velocity), axis.size / 10) : 0;
      return std::abs(errors[edge]) + kPaceFrames * lag;
    };
    const float error = is_whole ? shift : errors[surprise(1) < surprise(0)];
    axis.centre += std::max(kPositionGain, early) * error;
    axis.velocity += std::max(kVelocityGain, early) * error / static_cast<float>(std::max(frames_since_seen_, 1));
    axis.usual_velocity += std::max(kUsualVelocityGain, early) * (axis.velocity - axis.usual_velocity);
    axis.partial_sightings = is_whole ? 0 : std::min(axis.partial_sightings + 1, kLongestHiding);
    if (is_whole || axis.partial_sightings == kLongestHiding)
      axis.size += (excess > 0 ? kSizeGain : kShrinkGain) * excess;
  }
  sightings_ = std::min(sightings_ + 1, 1000);
  frames_since_seen_ = 0;
  last_seen_ = seen;
}

Bounds Motion::bounds() const {
  const auto& [x, y] = axes_;
  return {x.centre - x.size / 2, y.centre - y.size / 2, x.centre + x.size / 2, y.centre + y.size / 2};
}

float Motion::doubt() const {
  return sightings_ == 1 ? 0.5F : std::min(0.2F + 0.02F * static_cast<float>(frames_since_seen_), 0.5F);
}

float Motion::share_within(const Bounds& seen) const {
  return overlap_of(grown(bounds(), doubt()), seen) / std::max(area_of(seen), 1.F);
}

float Motion::likeness(const Bounds& seen) const {
  const Bounds expected = grown(bounds(), doubt()), found = grown(seen, doubt());
  const float overlap = overlap_of(expected, found);
  // A sliver of an object that comes out of hiding has a small intersection, but lies within it.
  return std::max(overlap / (area_of(expected) + area_of(found) - overlap), kSliverLikeness * share_within(seen));
}

}  // namespace treadle::core::vision
