#include "ops/prefix_beam.h"

#include <algorithm>
#include <utility>

namespace treadle::core {
namespace {

double log_add(double a, double b) {
  const double high = std::max(a, b), low = std::min(a, b);
  return low == -HUGE_VAL ? high : high + std::log1p(std::exp(low - high));
}

}  // namespace

PrefixBeam::PrefixBeam(size_t width, int32_t classes, int32_t blank, Order order, Grammar grammar)
    : width_(width),
      blank_(blank),
      order_(order),
      grammar_(std::move(grammar)),
      prefixes_{{.now = {0, kImpossible, 0}}},
      beam_{{0, 0, 0}},
      children_(classes, kNone) {}

void PrefixBeam::step(const Odds& odds, std::span<const Label> labels) {
  survivors_.clear();
  for (const Entry& entry : beam_) {
    survivors_.push_back(entry.prefix);
    prefixes_[entry.prefix].before = prefixes_[entry.prefix].now;
  }
  age_ = 0;
  const double blank_odds = odds(blank_);
  for (Entry& entry : beam_) {
    stay(prefixes_[entry.prefix], odds, blank_odds);
    entry = {prefixes_[entry.prefix].now.total, entry.prefix, age_++};
  }
  std::make_heap(beam_.begin(), beam_.end());
  for (const int32_t prefix : survivors_)
    if (would_enter(prefixes_[prefix].before.total)) extend(prefix, labels);
  std::sort(beam_.begin(), beam_.end());
  for (; !beam_.empty() && beam_.back().total == kImpossible; beam_.pop_back())
    pushed_out_.push_back(beam_.back().prefix);
  for (const int32_t prefix : pushed_out_) release(prefix);
  pushed_out_.clear();
}

std::vector<int64_t> PrefixBeam::labels(size_t rank) const {
  std::vector<int64_t> labels;
  for (int32_t at = beam_[rank].prefix; at != 0; at = prefixes_[at].parent) labels.push_back(prefixes_[at].label);
  std::ranges::reverse(labels);
  return labels;
}

void PrefixBeam::stay(Prefix& prefix, const Odds& odds, double blank_odds) {
  Alignments& now = prefix.now;
  if (prefix.parent != kNone) {
    const Prefix& parent = prefixes_[prefix.parent];
    if (parent.is_in_beam()) now.label = log_add(now.label, parent.odds_before(prefix.label));
    now.label += odds(prefix.label);
  }
  now.blank = prefix.before.total + blank_odds;
  now.total = log_add(now.blank, now.label);
}

void PrefixBeam::extend(int32_t parent, std::span<const Label> labels) {
  for (int32_t child = prefixes_[parent].first_child; child != kNone; child = prefixes_[child].next_sibling)
    children_[prefixes_[child].label] = child;
  for (const auto [label, odds] : labels) {
    if (order_ == Order::likeliest_first && !would_enter(prefixes_[parent].before.total + odds)) break;
    int32_t child = children_[label];
    if (child != kNone && prefixes_[child].is_in_beam()) continue;
    const double total = prefixes_[parent].odds_before(label) + odds;
    if (would_enter(total)) {
      if (child == kNone) child = add_child(parent, label);
      if (child != kNone) enter(child, total);
    } else if (child != kNone && order_ == Order::by_index) {
      prefixes_[child].before = {};
    }
  }
  for (int32_t child = prefixes_[parent].first_child; child != kNone; child = prefixes_[child].next_sibling)
    children_[prefixes_[child].label] = kNone;
}

int32_t PrefixBeam::add_child(int32_t parent, int32_t label) {
  const int32_t state = grammar_ ? grammar_(prefixes_[parent].state, label) : 0;
  if (state < 0) return kNone;
  if (unused_.empty()) {
    unused_.push_back(static_cast<int32_t>(prefixes_.size()));
    prefixes_.emplace_back();
  }
  const int32_t child = unused_.back();
  unused_.pop_back();
  prefixes_[child] = {parent, label, state, kNone, prefixes_[parent].first_child};
  prefixes_[parent].first_child = child;
  return child;
}

void PrefixBeam::enter(int32_t prefix, double total) {
  if (beam_.size() == width_) {
    std::pop_heap(beam_.begin(), beam_.end());
    // An entry that had become impossible may have been renewed by a second one.
    if (beam_.back().total != kImpossible) prefixes_[beam_.back().prefix].now = {};
    pushed_out_.push_back(beam_.back().prefix);
    beam_.pop_back();
  }
  prefixes_[prefix].now = {kImpossible, total, total};
  beam_.push_back({total, prefix, age_++});
  std::push_heap(beam_.begin(), beam_.end());
}

// Frees a prefix, and then its ancestors, for as long as nothing in the beam starts with them.
void PrefixBeam::release(int32_t prefix) {
  while (prefixes_[prefix].parent != kNone && prefixes_[prefix].first_child == kNone &&
         !prefixes_[prefix].is_in_beam()) {
    const int32_t parent = std::exchange(prefixes_[prefix].parent, kNone);
    int32_t* link = &prefixes_[parent].first_child;
    while (*link != prefix) link = &prefixes_[*link].next_sibling;
    *link = prefixes_[prefix].next_sibling;
    unused_.push_back(prefix);
    prefix = parent;
  }
}

}  // namespace treadle::core
