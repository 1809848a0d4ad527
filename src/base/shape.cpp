#include "base/shape.h"

#include "base/text.h"

namespace treadle::core {

Shape::Shape(std::span<const int64_t> sizes) {
  require(sizes.size() <= kMaxRank, "a tensor has {} axes; the limit is {}", sizes.size(), kMaxRank);
  for (const int64_t size : sizes) sizes_[rank_++] = size;
}

void Shape::push_back(int64_t size) {
  require(rank_ < kMaxRank, "a tensor has more axes than the limit of {}", kMaxRank);
  sizes_[rank_++] = size;
}

Shape Shape::strides() const {
  Shape strides = *this;
  for (int axis = 0; axis < rank_; ++axis) strides[axis] = count(axis + 1, rank_);
  return strides;
}

Shape Shape::broadcast_strides(int rank) const {
  Shape strides;
  for (int axis = rank_ - rank; axis < rank_; ++axis)
    strides.push_back(axis < 0 || sizes_[axis] == 1 ? 0 : count(axis + 1, rank_));
  return strides;
}

std::string to_string(const Shape& shape) { return "[" + joined(shape) + "]"; }

std::string to_string(const Ints& values) { return "[" + joined(values) + "]"; }

int normalize_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

bool advance(Shape& index, const Shape& shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace treadle::core
