#include <utility>

#include "treadle/image.h"
#include "treadle/video.h"
#include "vision/tracking/ballot.h"
#include "vision/tracking/motion.h"

namespace treadle {
namespace {

using core::vision::area_of;
using core::vision::Bounds;
using core::vision::overlap_of;

constexpr float kLeastLikeness = 0.1F;
// How long an object may go unseen, in frames. One that is behind another's box ages more slowly.
constexpr float kMostAbsence = 50, kCoveredAgeing = 0.2F;
// Until it has been seen this often, an object may be a detector's slip, and is soon forgotten.
constexpr int kSureSightings = 3;
constexpr float kUnsureAgeing = 10;

struct Object {
  bool is_sure() const { return motion.sightings() >= kSureSightings || is_given; }

  core::vision::Motion motion;
  Track track;
  core::vision::Ballot ballot;
  float absence = 0;
  bool is_given = false;  // by another Tracker
};

// The share of `box` that lies in `other`.
float share_in(const Bounds& box, const Bounds& other) { return overlap_of(box, other) / std::max(area_of(box), 1.F); }

}  // namespace

struct Tracker::State {
  // The likeliest pairs first.
  void match(const std::vector<Finding*>& seen) {
    struct Pair {
      float likeness;
      Finding* finding;
      int64_t id;
    };
    std::vector<Pair> pairs;
    for (Finding* finding : seen) {
      for (const auto& [id, object] : objects) {
        float likeness = object.motion.likeness(bounds_of(*finding->box));
        // Detectors waver between classes such as car and van.
        if (finding->class_id != object.track.finding.class_id) likeness /= 2;
        if (likeness >= kLeastLikeness) pairs.push_back({object.is_sure() ? likeness : likeness / 2, finding, id});
      }
    }
    std::ranges::stable_sort(pairs, std::greater<>(), &Pair::likeness);
    for (const auto& [likeness, finding, id] : pairs)
      if (finding->track < 0 && !find(seen, id)) finding->track = id;
  }

  static const Finding* find(const std::vector<Finding*>& seen, int64_t id) {
    const auto found = std::ranges::find(seen, id, &Finding::track);
    return found == seen.end() ? nullptr : *found;
  }

  // Something narrow, such as a pole, may cut an object in two.
  bool is_piece(const Finding& finding, const std::vector<Finding*>& seen) const {
    return std::ranges::any_of(objects, [&](const auto& entry) {
      const Bounds whole = entry.second.motion.bounds(), piece = bounds_of(*finding.box);
      if (!entry.second.is_sure() || entry.second.motion.share_within(piece) < 0.7F) return false;
      const Finding* rest = find(seen, entry.first);
      return rest && rest->class_id == finding.class_id && share_in(whole, bounds_of(*rest->box)) < 0.9F &&
             share_in(piece, bounds_of(*rest->box)) < 0.5F;
    });
  }

  bool is_crowded(const Finding& finding) const {
    return std::ranges::any_of(objects, [&](const auto& entry) {
      const auto& [id, other] = entry;
      return id != finding.track && other.is_sure() && other.track.finding.class_id == finding.class_id &&
             overlap_of(other.motion.bounds(), bounds_of(*finding.box)) > 0;
    });
  }

  void see(const Finding& finding, bool is_crowded) {
    const Bounds box = bounds_of(*finding.box);
    const auto [entry, is_new] = objects.try_emplace(finding.track, core::vision::Motion(box));
    Object& object = entry->second;
    if (is_new) object.track.first_frame = frame;
    if (!is_new) object.motion.correct(box, is_crowded);
    object.ballot.see(*finding.box, is_crowded);
    object.track.finding = finding;
    object.track.last_frame = frame;
    object.absence = 0;
  }

  void age(const std::vector<Finding*>& seen) {
    for (auto entry = objects.begin(); entry != objects.end();) {
      Object& object = entry->second;
      const auto covers = [&](const Finding* other) {
        return share_in(object.motion.bounds(), bounds_of(*other->box)) > 0.5F;
      };
      if (object.track.last_frame < frame)
        object.absence += !object.is_sure() ? kUnsureAgeing : std::ranges::any_of(seen, covers) ? kCoveredAgeing : 1;
      if (object.absence > kMostAbsence) ended.push_back(std::move(object.track));
      entry = object.absence > kMostAbsence ? objects.erase(entry) : std::next(entry);
    }
  }

  std::map<int64_t, Object> objects;
  std::vector<Track> ended;
  int64_t frame = -1, last_id = 0;
};

Tracker::Tracker() : state_(std::make_unique<State>()) {}
Tracker::Tracker(Tracker&&) noexcept = default;
Tracker& Tracker::operator=(Tracker&&) noexcept = default;
Tracker::~Tracker() = default;

void Tracker::follow(Findings& findings) {
  State& state = *state_;
  ++state.frame;
  for (auto& [id, object] : state.objects) object.motion.predict();
  std::vector<Finding*> seen;
  std::vector<int64_t> given;
  for (Finding& finding : findings) {
    if (finding.box) seen.push_back(&finding);
    if (finding.box && finding.track >= 0) given.push_back(finding.track);
    state.last_id = std::max(state.last_id, finding.track);
  }
  state.match(seen);
  for (Finding* finding : seen)
    if (finding->track < 0 && !state.is_piece(*finding, seen)) finding->track = ++state.last_id;
  std::erase_if(seen, [](const Finding* finding) { return finding->track < 0; });
  // By where the others were expected, so before any is corrected.
  std::vector<bool> is_crowded;
  for (const Finding* finding : seen) is_crowded.push_back(state.is_crowded(*finding));
  for (size_t i = 0; i < seen.size(); ++i) state.see(*seen[i], is_crowded[i]);
  for (const int64_t id : given) state.objects.at(id).is_given = true;
  state.age(seen);
  std::erase_if(findings, [](const Finding& finding) { return finding.box && finding.track < 0; });
}

bool Tracker::needs_reading(const Finding& object) const {
  const auto found = state_->objects.find(object.track);
  return found == state_->objects.end() || found->second.ballot.needs_reading();
}

void Tracker::vote(Finding& object, bool was_read) {
  const auto found = state_->objects.find(object.track);
  if (found == state_->objects.end()) return;
  if (was_read) found->second.ballot.add(object.parts);
  object.parts = found->second.ballot.winner();
  found->second.track.finding = object;
}

std::vector<Track> Tracker::take_ended() { return std::exchange(state_->ended, {}); }

void Tracker::end_all() {
  for (auto& [id, object] : state_->objects) state_->ended.push_back(std::move(object.track));
  state_->objects.clear();
}

}  // namespace treadle
