#pragma once

#include <cmath>

#include "vision/labels.h"
#include "vision/parsers/candidate.h"

namespace treadle::core::vision {

// Rows that only pad a list have at most this score.
inline constexpr float kNoScore = 1e-9;

inline bool is_whole(float value) { return std::abs(value - std::round(value)) < 1e-4F; }

// What every layout of boxes shares: checks, thresholds, clustering within each class, units and labels.
class Selector {
 public:
  // Adds a mask or keypoints. The candidate's box is in pixels, and `unit` is what made it so.
  using Decorator = std::function<void(const Candidate&, const Point& unit, Finding&)>;

  // `remedy` is for values that cannot be right.
  Selector(const SettingReader& settings, Labels labels, std::string remedy = "name the right one with --parser");

  // Whether a score is worth a candidate. Throws Misread unless it is from 0 to 1.
  bool may_pass(float score) const {
    // Rounding in float16 or int8 goes a little past the ends.
    constexpr float kSlack = 0.01F;
    if (!(score >= -kSlack && score <= 1 + kSlack)) misread("scores from 0 to 1", score);
    return score >= lowest_ && score > kNoScore;
  }
  // Throws Misread unless it is a whole number.
  int class_of(float value) const;
  // Left, top, right and bottom, from four numbers in the setting "box-order".
  std::array<float, 4> ordered(const float* numbers) const;
  [[noreturn]] void misread(std::string_view expected, double found) const;

  Findings operator()(Candidates candidates, const ParserInput& input, const Decorator& decorate = {}) const;

 private:
  Point unit_of(const Candidates& candidates, const ParserInput& input) const;
  Candidates select_of_class(Candidates candidates, int id) const;

  SettingReader settings_;
  Labels labels_;
  std::string remedy_, order_;
  float lowest_;
};

// For a YOLO, and for what is exported as one is.
Settings yolo_preprocessing();

}  // namespace treadle::core::vision
