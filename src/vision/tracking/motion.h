#pragma once

#include <array>

namespace treadle::core::vision {

// Left, top, right and bottom.
using Bounds = std::array<float, 4>;

float area_of(const Bounds& box);
float overlap_of(const Bounds& a, const Bounds& b);  // the area of their intersection

// A box at constant velocity: an alpha-beta filter that is not misled by a box that something hides in part, or that
// has merged with another's.
class Motion {
 public:
  explicit Motion(const Bounds& first);

  // Moves on by a frame.
  void predict();
  // `is_crowded` if another object may be in the box.
  void correct(const Bounds& seen, bool is_crowded);

  Bounds bounds() const;
  // From 0 to 1: the intersection over union of both boxes, grown by what is not known of the motion.
  float likeness(const Bounds& seen) const;
  // How much of `seen` lies where the object may be.
  float share_within(const Bounds& seen) const;
  int sightings() const { return sightings_; }

 private:
  struct Axis {
    float centre, size, velocity = 0, usual_velocity = 0;
    int partial_sightings = 0;
  };

  // How far off the box may be, as a share of its size.
  float doubt() const;

  std::array<Axis, 2> axes_;
  Bounds last_seen_;
  int sightings_ = 1, frames_since_seen_ = 0;
};

}  // namespace treadle::core::vision
