#include "vision/tracking/ballot.h"

#include "treadle/image.h"
#include "vision/boxes.h"

namespace treadle::core::vision {
namespace {

// Shares of the largest area at which the object has been seen: a whole view, and one that is worth reading.
constexpr float kWholeView = 0.92F, kGoodView = 0.85F;
constexpr float kNewSize = 1.04F;
// A vote is clear with this many agreeing readings of whole views, and twice the weight of any other text.
constexpr float kClearSupport = 2.5F;
constexpr int kMostReadsAtOneSize = 16, kMostVotes = 32;
// Frames between readings, in a poor view and once the vote is clear.
constexpr int kRetryFrames = 5, kCheckFrames = 30;

struct Summary {
  std::string texts;
  float score = 1;
  bool ends_in_boxes = false;
};

void summarise(const Findings& parts, Summary& summary) {
  for (const Finding& part : parts) {
    summary.texts += part.text + '\n';
    summarise(part.parts, summary);
    if (!part.parts.empty()) continue;
    summary.score = std::fmin(summary.score, part.text.empty() ? 0 : part.score);
    summary.ends_in_boxes |= part.box.has_value();
  }
}

bool ends_in_boxes(const Findings& parts) {
  Summary summary;
  summarise(parts, summary);
  return summary.ends_in_boxes;
}

void move_along(Findings& parts, const std::array<float, 4>& from, const std::array<float, 4>& to) {
  const auto move = [&](auto& point) {
    point.x = to[0] + (point.x - from[0]) * (to[2] - to[0]) / std::max(from[2] - from[0], 1.F);
    point.y = to[1] + (point.y - from[1]) * (to[3] - to[1]) / std::max(from[3] - from[1], 1.F);
  };
  for (Finding& part : parts) {
    if (part.box) std::ranges::for_each(*part.box, move);
    std::ranges::for_each(part.keypoints, move);
    move_along(part.parts, from, to);
  }
}

}  // namespace

void Ballot::see(const Corners& box, bool is_crowded) {
  const float area = std::max(width_of(box) * height_of(box), 1.F);
  // One frame's box may be a detector's slip.
  if (!is_crowded) largest_ = std::max(largest_, std::min(area, area_));
  box_ = box;
  area_ = area;
  is_crowded_ = is_crowded;
  frames_since_read_ = std::min(frames_since_read_ + 1, kCheckFrames);
}

bool Ballot::needs_reading() const {
  // Boxes are wanted where they are now, so they cannot be voted on.
  if (votes_.empty() || ends_in_boxes(votes_.back().parts)) return true;
  const bool is_good_view = !is_crowded_ && area_ >= kGoodView * largest_;
  if (is_good_view && area_ > kNewSize * largest_read_) return true;
  if (is_settled_) return is_good_view && frames_since_read_ >= kCheckFrames;
  if (reads_at_this_size_ >= kMostReadsAtOneSize) return frames_since_read_ >= kCheckFrames;
  return is_good_view || frames_since_read_ >= kRetryFrames;
}

void Ballot::add(const Findings& parts) {
  Summary summary{.score = parts.empty() ? 0.F : 1.F};
  summarise(parts, summary);
  if (votes_.size() == kMostVotes)
    votes_.erase(std::ranges::min_element(votes_, {}, [&](const Vote& vote) { return vote.score * view_of(vote); }));
  votes_.push_back({summary.texts, parts, box_, summary.score, area_, is_crowded_});
  frames_since_read_ = 0;
  reads_at_this_size_ = std::min(reads_at_this_size_ + 1, kMostReadsAtOneSize);
  if (!is_crowded_ && area_ > kNewSize * largest_read_) {
    largest_read_ = area_;
    reads_at_this_size_ = 0;
  }
  const Tally result = tally();
  is_settled_ =
      result.best->texts == summary.texts && result.support >= kClearSupport && result.weight > 2 * result.rival_weight;
}

// From 0 to 1. It falls steeply, since a seventh of a plate is a whole character.
float Ballot::view_of(const Vote& vote) const {
  const float share = std::min(vote.area / std::max(kWholeView * largest_, 1.F), 1.F);
  return std::pow(share, 6.F) * (vote.is_crowded ? 0.1F : 1.F);
}

Ballot::Tally Ballot::tally() const {
  std::map<std::string_view, Tally> by_text;
  for (const Vote& vote : votes_) {
    Tally& tally = by_text[vote.texts];
    const float weight = vote.score * view_of(vote);
    tally.support += view_of(vote);
    tally.weight += weight;
    if (!tally.best || weight > tally.best->score * view_of(*tally.best)) tally.best = &vote;
  }
  Tally winner = std::ranges::max_element(by_text, {}, [](const auto& entry) { return entry.second.weight; })->second;
  for (const auto& [texts, tally] : by_text)
    if (tally.best != winner.best) winner.rival_weight = std::max(winner.rival_weight, tally.weight);
  return winner;
}

Findings Ballot::winner() const {
  if (votes_.empty()) return {};
  const Vote& best = *tally().best;
  const Vote& shown = ends_in_boxes(best.parts) ? votes_.back() : best;
  Findings parts = shown.parts;
  move_along(parts, bounds_of(shown.box), bounds_of(box_));
  return parts;
}

}  // namespace treadle::core::vision
