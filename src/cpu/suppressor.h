#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace treadle::core::cpu {

// Greedy non-maximum suppression of one class, for the op and for the image parsers. It reuses its memory.
class Suppressor {
 public:
  // The low corner and then the high one.
  using Box = std::array<float, 4>;

  // The score must not be NaN. Of equal scores, the one that was added first is the better.
  void add(const Box& box, float score, int32_t index);
  // The indices of up to `limit` boxes, best first, of which none overlaps a better one by more than `iou`. They are
  // valid until the next call. What was added is forgotten.
  std::span<const int32_t> select(float iou, int64_t limit);

 private:
  static constexpr int kLanes = 4;
  using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

  // Boxes that were kept. Unused lanes hold an empty box, which overlaps nothing.
  struct Block {
    Lanes edges[4], area;
  };
  // A strip along the first axis, as wide as the widest box. A box can only meet those that start in its own strip or
  // in the next on either side. That spares most comparisons when an export has moved each class to its own place.
  struct Strip {
    std::vector<Block> blocks;
    size_t count = 0;

    void add(const Box& box);
    bool suppresses(const Box& box, float iou) const;
  };

  void make_strips();
  size_t strip_of(const Box& box) const;

  std::vector<Box> boxes_;
  std::vector<int32_t> indices_, kept_;
  std::vector<uint64_t> heap_;  // the score's rank, then the complement of the position in boxes_
  std::vector<Strip> strips_;
  size_t strip_count_ = 1;
  double origin_ = 0, strip_width_ = 1;
};

}  // namespace treadle::core::cpu
