#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/limits.h"

namespace treadle::core {

using Ints = std::vector<int64_t>;

// Concrete sizes (or strides), held inline so that running a model never allocates for them.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const int64_t> sizes);  // throws past kMaxRank

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return sizes_[axis]; }
  int64_t& operator[](int axis) { return sizes_[axis]; }
  int64_t back() const { return sizes_[rank_ - 1]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  void push_back(int64_t size);  // throws past kMaxRank

  // The product of the sizes of axes [first, last).
  int64_t count(int first, int last) const {
    uint64_t product = 1;  // an empty tensor's other sizes may overflow before its zero is reached
    for (int axis = first; axis < last; ++axis) product *= static_cast<uint64_t>(sizes_[axis]);
    return static_cast<int64_t>(product);
  }
  int64_t count() const { return count(0, rank_); }
  // Row-major, in elements.
  Shape strides() const;
  // The strides with which to read this shape when it is broadcast to `rank` axes: 0 where it repeats.
  Shape broadcast_strides(int rank) const;

  bool operator==(const Shape& other) const = default;

 private:
  int rank_ = 0;
  std::array<int64_t, kMaxRank> sizes_{};  // zero past the rank
};

std::string to_string(const Shape& shape);  // "[1, 3, 32]"

// Maps [-rank, rank) to [0, rank); throws outside it.
int normalize_axis(int64_t axis, int rank);

// Steps `index` through `shape` in row-major order; false once it has wrapped round to all zeros.
bool advance(Shape& index, const Shape& shape);

}  // namespace treadle::core

TREADLE_FORMATTABLE(treadle::core::Shape);
TREADLE_FORMATTABLE(treadle::core::Ints);
