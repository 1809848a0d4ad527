#pragma once

#include <array>
#include <cstring>
#include <initializer_list>

#include "base/tensor.h"

// What the reference kernels that move or combine elements share. Nothing here allocates.
namespace treadle::core {

// Walks a shape in row-major order, a row at a time, with the position in up to three strided operands. Rows are
// as long as the strides allow, so that folding large weights spends no time on indices.
//
//   for (RowWalk row(shape, {strides}); row; row.next())
//     for (int64_t i = 0; i < row.length(); ++i) out[row.start() + i] = in[row.at(0, i)];
class RowWalk {
 public:
  RowWalk(const Shape& shape, std::initializer_list<Shape> strides);

  explicit operator bool() const { return start_ < count_; }
  void next();

  int64_t start() const { return start_; }
  int64_t length() const { return length_; }
  int64_t step(int operand) const { return steps_[operand]; }
  int64_t at(int operand, int64_t i) const { return offsets_[operand] + i * steps_[operand]; }

 private:
  static constexpr int kOperands = 3;
  int64_t count_, start_ = 0, length_ = 1;
  Shape outer_, index_;
  std::array<Shape, kOperands> strides_;
  std::array<int64_t, kOperands> steps_{}, offsets_{};
};

// Element (i, j, ...) of a result is element offset + i * strides[0] + j * strides[1] + ... of its source.
struct StridedRead {
  Shape strides;
  int64_t offset = 0;
};

void copy_strided(const View& from, const StridedRead& read, const View& to);

// Positions and counts are in elements.
inline void copy_elements(const View& from, int64_t source, const View& to, int64_t target, int64_t count = 1) {
  const int64_t size = size_of(to.dtype);
  if (count > 0) std::memcpy(to.as<char>() + target * size, from.as<char>() + source * size, count * size);
}

// View::get and View::set, with float32 inline.
inline double load(const View& view, int64_t index) {
  return view.dtype == DType::f32 ? view.as<float>()[index] : view.get(index);
}
inline void store(const View& view, int64_t index, double value) {
  if (view.dtype == DType::f32)
    view.as<float>()[index] = static_cast<float>(value);
  else
    view.set(index, value);
}

// Element `position` of `indices` as an index into `size` elements: negative ones count from the end.
int64_t checked_index(const View& indices, int64_t position, int64_t size);

}  // namespace treadle::core
