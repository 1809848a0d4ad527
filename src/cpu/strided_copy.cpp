#include "cpu/strided_copy.h"

#include <cstring>

namespace treadle::core::cpu {
namespace {

template <int kBytes>
void copy_elements(const char* from, Block from_strides, char* to, Block to_strides, Block size) {
  for (int64_t row = 0; row < size.rows; ++row) {
    const char* source = from + row * from_strides.rows * kBytes;
    char* target = to + row * to_strides.rows * kBytes;
    if (from_strides.columns == 1 && to_strides.columns == 1) {
      std::memcpy(target, source, size.columns * kBytes);
      continue;
    }
    for (int64_t i = 0; i < size.columns; ++i) {
      std::memcpy(target + i * to_strides.columns * kBytes, source + i * from_strides.columns * kBytes, kBytes);
    }
  }
}

// False if no vector routine suits the strides.
bool copy_floats(const Routines& routines, const float* from, Block strides, Out to, Block size) {
  if (strides.columns == 1) {
    routines.copy({from, strides.rows}, to, size.rows, size.columns);
  } else if (strides.columns == 0) {
    routines.spread({from, strides.rows}, to, size.rows, size.columns);
  } else if (strides.rows == 1 && std::min(size.rows, size.columns) > 1 && std::max(size.rows, size.columns) > 4) {
    routines.transpose({from, strides.columns}, to, size.columns, size.rows);
  } else {
    return false;
  }
  return true;
}

}  // namespace

void copy_block(const Routines& routines, int bytes, const void* from, Block from_strides, void* to, Block to_strides,
                Block size) {
  if (bytes == sizeof(float) && to_strides.columns == 1 &&
      copy_floats(routines, static_cast<const float*>(from), from_strides, {static_cast<float*>(to), to_strides.rows},
                  size)) {
    return;
  }
  if (size.columns < 4 && size.rows > size.columns) {  // the longer loop goes inside
    for (Block* block : {&from_strides, &to_strides, &size}) std::swap(block->rows, block->columns);
  }
  const auto copy = bytes == 1   ? copy_elements<1>
                    : bytes == 2 ? copy_elements<2>
                    : bytes == 4 ? copy_elements<4>
                                 : copy_elements<8>;
  copy(static_cast<const char*>(from), from_strides, static_cast<char*>(to), to_strides, size);
}

void StridedCopy::begin(DType dtype, int64_t from_offset, int64_t to_offset) {
  bytes_ = size_of(dtype);
  rank_ = 0;
  from_offset_ = from_offset * bytes_;
  to_offset_ = to_offset * bytes_;
  is_empty_ = false;
}

void StridedCopy::add_axis(int64_t size, int64_t from_stride, int64_t to_stride) {
  is_empty_ |= size == 0;
  if (size == 1 || is_empty_) return;
  if (rank_ > 0 && axes_[rank_ - 1].from == size * from_stride && axes_[rank_ - 1].to == size * to_stride) {
    size *= axes_[--rank_].size;
  }
  axes_[rank_++] = {size, from_stride, to_stride};
}

void StridedCopy::end(const Routines& routines) {
  for (; rank_ < 2; ++rank_) {
    axes_[1] = rank_ == 0 ? Axis{1, 1, 1} : axes_[0];
    axes_[0] = {1, 1, 1};
  }
  const auto first = axes_.begin(), last = first + rank_ - 1;
  // The last two axes are copied as a block. Its rows had best be the source's own, or else many.
  auto rows = std::find_if(first, last, [&](const Axis& axis) { return last->from > 1 && axis.from == 1; });
  if (rows == last) rows = last[-1].size >= 4 ? last - 1 : std::ranges::max_element(first, last, {}, &Axis::size);
  const auto outermost = std::find_if(first, last, [](const Axis& axis) { return axis.size >= 8; });
  split_ = static_cast<int>(outermost - first);
  if (outermost != last && outermost >= rows) split_ = outermost == rows ? rank_ - 2 : split_ - 1;
  std::rotate(rows, rows + 1, last);

  cycles_ =
      last->from == 0 || last->from == 1 ? 2 * divide_up(last->size * bytes_, routines.lanes * 4) : last->size / 2;
  for (auto axis = first; axis != last; ++axis) cycles_ *= axis->size;
}

void StridedCopy::run(const Routines& routines, ThreadPool& pool, const void* from, void* to) const {
  if (is_empty_) return;
  const Axis& axis = axes_[split_];
  const auto copy = [&](Range part, int) {
    copy_from(routines, 0, part.size(), static_cast<const char*>(from) + from_offset_ + part.begin * axis.from * bytes_,
              static_cast<char*>(to) + to_offset_ + part.begin * axis.to * bytes_);
  };
  pool.split(axis.size, cycles_, copy, axis.size >= 4 * kLine ? kLine : 1);
}

void StridedCopy::copy_from(const Routines& routines, int axis, int64_t count, const char* from, char* to) const {
  const auto size = [&](int of) { return of == split_ ? count : axes_[of].size; };
  const Axis &outer = axes_[axis], &inner = axes_[axis + 1];
  if (axis + 2 == rank_) {
    return copy_block(routines, bytes_, from, {outer.from, inner.from}, to, {outer.to, inner.to},
                      {size(axis), size(axis + 1)});
  }
  for (int64_t i = 0; i < size(axis); ++i) {
    copy_from(routines, axis + 1, count, from + i * outer.from * bytes_, to + i * outer.to * bytes_);
  }
}

}  // namespace treadle::core::cpu
