#include <algorithm>
#include <cmath>

#include "ops/boxes.h"
#include "vision/parsers/candidate.h"

namespace treadle::core::vision {
namespace {

using Indices = std::vector<size_t>;

Box box_of(const Candidate& c) { return {{c.box[0], c.box[1]}, {c.box[2], c.box[3]}}; }

// As in nvinfer, a cluster is a box with enough neighbours, and those of its neighbours that have enough themselves.
std::vector<Indices> dense_clusters(const Candidates& all, const Clustering& clustering) {
  const auto neighbours_of = [&](size_t own) {
    Indices near;
    for (size_t i = 0; i < all.size(); ++i)
      if (i != own && 1 - intersection_over_union(box_of(all[own]), box_of(all[i])) < clustering.distance)
        near.push_back(i);
    return near;
  };
  const auto are_enough = [&](const Indices& neighbours) { return std::ssize(neighbours) + 1 >= clustering.boxes; };
  std::vector<bool> is_seen(all.size());
  std::vector<Indices> clusters;
  for (size_t seed = 0; seed < all.size(); ++seed) {
    if (is_seen[seed]) continue;
    is_seen[seed] = true;
    const Indices neighbours = neighbours_of(seed);
    if (!are_enough(neighbours)) continue;
    Indices& members = clusters.emplace_back(1, seed);
    for (const size_t i : neighbours) {
      if (!is_seen[i] && are_enough(neighbours_of(i))) members.push_back(i);
      is_seen[i] = true;
    }
  }
  return clusters;
}

// The first member is the best, and lends its score.
Candidate mean_of(const Candidates& all, const Indices& members, bool is_weighted) {
  std::array<double, 4> sums{};
  double total = 0;
  for (const size_t i : members) {
    const double weight = is_weighted && all[members[0]].score > 0 ? all[i].score : 1;
    total += weight;
    for (size_t edge = 0; edge < sums.size(); ++edge) sums[edge] += weight * all[i].box[edge];
  }
  Candidate mean = all[members[0]];
  for (size_t edge = 0; edge < sums.size(); ++edge) mean.box[edge] = static_cast<float>(sums[edge] / total);
  return mean;
}

// The connected groups of boxes whose edges all lie close together.
std::vector<Indices> similar_groups(const Candidates& all, float distance) {
  const auto are_similar = [&](const Candidate& a, const Candidate& b) {
    const float slack = distance * (std::min(a.width(), b.width()) + std::min(a.height(), b.height())) / 2;
    return std::ranges::equal(a.box, b.box, [&](float p, float q) { return std::abs(p - q) <= slack; });
  };
  std::vector<bool> is_taken(all.size());
  std::vector<Indices> groups;
  for (size_t seed = 0; seed < all.size(); ++seed) {
    if (is_taken[seed]) continue;
    Indices& members = groups.emplace_back(1, seed);
    for (size_t next = 0; next < members.size(); ++next) {
      for (size_t i = seed + 1; i < all.size(); ++i) {
        if (is_taken[i] || !are_similar(all[members[next]], all[i])) continue;
        is_taken[i] = true;
        members.push_back(i);
      }
    }
  }
  return groups;
}

}  // namespace

Candidates merge_by_dbscan(const Candidates& candidates, const Clustering& clustering) {
  // nvinfer drops a cluster whose side, in pixels, is more than this times one more than its boxes.
  constexpr float kAreaToHitRatio = 60;
  Candidates merged;
  for (const Indices& members : dense_clusters(candidates, clustering)) {
    float sum = 0;
    for (const size_t i : members) sum += candidates[i].score;
    const Candidate mean = mean_of(candidates, members, true);
    if (sum >= clustering.sum &&
        std::sqrt(mean.width() * mean.height()) <= kAreaToHitRatio * static_cast<float>(members.size() + 1))
      merged.push_back(mean);
  }
  return merged;
}

Candidates keep_dbscan_members(const Candidates& candidates, const Clustering& clustering) {
  Indices all;
  for (const Indices& members : dense_clusters(candidates, clustering))
    all.insert(all.end(), members.begin(), members.end());
  std::ranges::sort(all);
  Candidates kept;
  for (const size_t i : all) kept.push_back(candidates[i]);
  return kept;
}

Candidates group_rectangles(const Candidates& candidates, const Clustering& clustering) {
  struct Group {
    Candidate mean;
    int64_t size;
  };
  std::vector<Group> groups;
  for (const Indices& members : similar_groups(candidates, clustering.distance))
    if (std::ssize(members) >= clustering.boxes)
      groups.push_back({mean_of(candidates, members, false), std::ssize(members)});
  // A weak group inside another is a part of the same object.
  const auto swallows = [&](const Group& outer, const Group& inner) {
    constexpr int64_t kFirmGroup = 3;
    const std::array<float, 4>&a = outer.mean.box, &b = inner.mean.box;
    const float dx = outer.mean.width() * clustering.distance, dy = outer.mean.height() * clustering.distance;
    return &outer != &inner && b[0] >= a[0] - dx && b[1] >= a[1] - dy && b[2] <= a[2] + dx && b[3] <= a[3] + dy &&
           (inner.size < kFirmGroup || outer.size > inner.size);
  };
  Candidates kept;
  for (const Group& group : groups)
    if (std::ranges::none_of(groups, [&](const Group& other) { return swallows(other, group); }))
      kept.push_back(group.mean);
  return kept;
}

}  // namespace treadle::core::vision
