#pragma once

#include "treadle/vision.h"

namespace treadle::core::vision {

// What has been read in one object, and when it is worth reading again. A reading counts by its score, and by how much
// of the object was in view: one made while it was half hidden or far away gives way to later ones.
class Ballot {
 public:
  // Once for each frame in which the object is seen. `is_crowded` if another may be in its box.
  void see(const Corners& box, bool is_crowded);
  bool needs_reading() const;
  // Of the box last seen.
  void add(const Findings& parts);
  // The best supported parts, with their boxes moved along with the object.
  Findings winner() const;

 private:
  struct Vote {
    std::string texts;
    Findings parts;
    Corners box;
    float score, area;
    bool is_crowded;
  };

  struct Tally {
    const Vote* best = nullptr;  // of those that agree with the winner
    float support = 0, weight = 0, rival_weight = 0;
  };

  float view_of(const Vote& vote) const;
  Tally tally() const;

  std::vector<Vote> votes_;
  Corners box_;
  float area_ = 0, largest_ = 0, largest_read_ = 0;
  bool is_crowded_ = false, is_settled_ = false;
  int frames_since_read_ = 0, reads_at_this_size_ = 0;
};

}  // namespace treadle::core::vision
