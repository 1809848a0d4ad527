#include "cpu/suppressor.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace treadle::core::cpu {
namespace {

constexpr size_t kLeastBoxesInStrip = 32;

// Orders as the number does.
uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.F);  // the sum turns -0 into 0
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

float area_of(const Suppressor::Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); }

}  // namespace

void Suppressor::Strip::add(const Box& box) {
  const size_t lane = count++ % kLanes;
  if (lane == 0) blocks.emplace_back();
  for (size_t edge = 0; edge < box.size(); ++edge) blocks.back().edges[edge][lane] = box[edge];
  blocks.back().area[lane] = area_of(box);
}

bool Suppressor::Strip::suppresses(const Box& box, float iou) const {
  const auto shared_length = [&](const Block& block, int axis) {
    const Lanes low = block.edges[axis], high = block.edges[axis + 2];
    const Lanes length = (high < box[axis + 2] ? high : box[axis + 2]) - (low > box[axis] ? low : box[axis]);
    return length > 0 ? length : 0;
  };
  const float area = area_of(box);
  for (const Block& block : blocks) {
    const Lanes shared = shared_length(block, 0) * shared_length(block, 1);
    const auto exceeds = std::bit_cast<std::array<uint64_t, 2>>(shared / (block.area + area - shared) > iou);
    if ((exceeds[0] | exceeds[1]) != 0) return true;
  }
  return false;
}

void Suppressor::add(const Box& box, float score, int32_t index) {
  heap_.push_back(uint64_t{rank_of(score)} << 32 | ~static_cast<uint32_t>(boxes_.size()));
  boxes_.push_back(box);
  indices_.push_back(index);
}

void Suppressor::make_strips() {
  double last = -HUGE_VAL, widest = 0, sum = 0;
  origin_ = HUGE_VAL;
  for (const Box& box : boxes_) {
    origin_ = std::min<double>(origin_, box[0]);
    last = std::max<double>(last, box[0]);
    widest = std::max(widest, double{box[2]} - box[0]);
    sum += double{box[0]} + box[2];
  }
  const size_t most = boxes_.size() / kLeastBoxesInStrip;
  strip_count_ = 1;
  if (most > 1 && std::isfinite(sum) && last > origin_) {
    strip_width_ = std::max(widest, (last - origin_) / static_cast<double>(most));
    strip_count_ += static_cast<size_t>((last - origin_) / strip_width_);
  }
  strips_.resize(std::max(strips_.size(), strip_count_));
  for (Strip& strip : std::span(strips_).first(strip_count_)) {
    strip.blocks.clear();
    strip.count = 0;
  }
}

size_t Suppressor::strip_of(const Box& box) const {
  return strip_count_ == 1 ? 0 : static_cast<size_t>((box[0] - origin_) / strip_width_);
}

std::span<const int32_t> Suppressor::select(float iou, int64_t limit) {
  // Even boxes that lie apart overlap by more than a negative threshold.
  if (iou < 0) limit = std::min<int64_t>(limit, 1);
  make_strips();
  kept_.clear();
  // A heap, since the limit is often reached long before the last box.
  std::ranges::make_heap(heap_);
  for (; !heap_.empty() && std::ssize(kept_) < limit; heap_.pop_back()) {
    std::ranges::pop_heap(heap_);
    const uint32_t position = ~static_cast<uint32_t>(heap_.back());
    const Box& box = boxes_[position];
    const size_t own = strip_of(box);
    if (iou < 1 && (strips_[own].suppresses(box, iou) || (own > 0 && strips_[own - 1].suppresses(box, iou)) ||
                    (own + 1 < strip_count_ && strips_[own + 1].suppresses(box, iou))))
      continue;
    strips_[own].add(box);
    kept_.push_back(indices_[position]);
  }
  heap_.clear();
  boxes_.clear();
  indices_.clear();
  return kept_;
}

}  // namespace treadle::core::cpu
