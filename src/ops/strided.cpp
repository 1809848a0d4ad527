#include "ops/strided.h"

namespace treadle::core {
namespace {

template <class Bits>
void copy_row(const View& from, int64_t source, int64_t step, const View& to, int64_t target, int64_t count) {
  const Bits* in = from.as<Bits>() + source;
  Bits* out = to.as<Bits>() + target;
  for (int64_t i = 0; i < count; ++i) out[i] = in[i * step];
}

auto row_copier(int element_size) {
  if (element_size == 1) return copy_row<uint8_t>;
  if (element_size == 2) return copy_row<uint16_t>;
  return element_size == 4 ? copy_row<uint32_t> : copy_row<uint64_t>;
}

}  // namespace

RowWalk::RowWalk(const Shape& shape, std::initializer_list<Shape> strides) : count_(shape.count()) {
  if (count_ == 0) return;
  const auto stride = [&](size_t operand, int axis) {
    return operand < strides.size() ? strides.begin()[operand][axis] : 0;
  };
  int axis = shape.rank() - 1;
  for (; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    bool continues_row = true;
    for (int k = 0; k < kOperands; ++k) {
      if (length_ == 1) steps_[k] = stride(k, axis);
      continues_row &= stride(k, axis) == steps_[k] * length_;
    }
    if (!continues_row) break;
    length_ *= shape[axis];
  }
  for (int outer = 0; outer <= axis; ++outer) {
    outer_.push_back(shape[outer]);
    index_.push_back(0);
    for (int k = 0; k < kOperands; ++k) strides_[k].push_back(stride(k, outer));
  }
}

void RowWalk::next() {
  start_ += length_;
  for (int axis = outer_.rank() - 1; axis >= 0; --axis) {
    const bool wraps = ++index_[axis] == outer_[axis];
    for (int k = 0; k < kOperands; ++k) offsets_[k] += strides_[k][axis] * (wraps ? 1 - outer_[axis] : 1);
    if (!wraps) return;
    index_[axis] = 0;
  }
}

void copy_strided(const View& from, const StridedRead& read, const View& to) {
  const auto copy = row_copier(size_of(to.dtype));
  for (RowWalk row(to.shape, {read.strides}); row; row.next()) {
    const int64_t source = read.offset + row.at(0, 0);
    if (row.step(0) == 1)
      copy_elements(from, source, to, row.start(), row.length());
    else
      copy(from, source, row.step(0), to, row.start(), row.length());
  }
}

int64_t checked_index(const View& indices, int64_t position, int64_t size) {
  const int64_t index = indices.get_int(position);
  require(index >= -size && index < size, "the index {} is out of range for an axis of size {}", index, size);
  return index < 0 ? index + size : index;
}

}  // namespace treadle::core
