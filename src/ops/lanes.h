#pragma once

#include <cmath>
#include <cstring>

#include "base/tensor.h"

// For the reference kernels that work along one axis or put elements in order.
namespace treadle::core {

// A tensor seen as `count` lanes of `size` elements, each running along one axis.
struct Lanes {
  Lanes(const Shape& shape, int64_t axis) {
    const int along = normalize_axis(axis, shape.rank());
    size = shape[along];
    stride = shape.count(along + 1, shape.rank());
    count = shape.count(0, along) * stride;
  }

  int64_t offset(int64_t lane, int64_t i) const { return (lane / stride * size + i) * stride + lane % stride; }

  int64_t count, size, stride;
};

// An element of any dtype, in a type that holds 64-bit integers without rounding.
inline long double exact_element(const View& view, int64_t index) {
  if (is_float(view.dtype)) return view.get(index);
  const int64_t bits = view.get_int(index);
  if (view.dtype == DType::u64) return static_cast<long double>(static_cast<uint64_t>(bits));
  return static_cast<long double>(bits);
}

// A strict weak order, with NaN above every number.
inline bool sorts_before(long double a, long double b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

// Whether `a` beats `b` in a search for the largest or the smallest element. NaN wins both, so that it is passed on.
inline bool is_more_extreme(long double a, long double b, bool largest) {
  return largest ? sorts_before(b, a) : sorts_before(-b, -a);
}

inline void copy_element(const View& from, int64_t from_index, const View& to, int64_t to_index) {
  const int size = size_of(from.dtype);
  std::memcpy(to.as<char>() + to_index * size, from.as<char>() + from_index * size, size);
}

}  // namespace treadle::core
