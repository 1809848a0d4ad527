#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "base/dtype.h"
#include "base/shape.h"

namespace treadle::core {

// Dense row-major data that something else owns, on the host or on a device. A bool is one byte, 0 or 1.
struct View {
  DType dtype = DType::f32;
  Shape shape;
  void* data = nullptr;

  int rank() const { return shape.rank(); }
  int64_t count() const { return shape.count(); }
  size_t bytes() const { return static_cast<size_t>(count()) * size_of(dtype); }
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  // Host elements of any dtype, converted; for reference kernels and other cold code. Integers wrap when
  // narrowed (uint64 travels as its bits in the integer forms); floats truncate and saturate, NaN giving 0.
  double get(int64_t index) const;
  int64_t get_int(int64_t index) const;
  void set(int64_t index, double value) const;
  void set_int(int64_t index, int64_t value) const;
  std::vector<double> doubles() const;
  std::vector<float> floats() const;
  Ints ints() const;
  void assign(std::span<const double> values) const;
};

// Host data with shared ownership: a copy is cheap, and a tensor that a graph holds is never written again.
class Tensor : public View {
 public:
  Tensor() = default;
  // Zero-filled and 64-byte aligned. Throws past the size limits.
  Tensor(DType dtype, const Shape& shape);
  // Data that `owner` keeps alive, such as part of a mapped file.
  Tensor(const View& view, std::shared_ptr<const void> owner) : View(view), owner_(std::move(owner)) {}

  static Tensor copy_of(const View& view);
  static Tensor from_doubles(DType dtype, const Shape& shape, std::span<const double> values);
  static Tensor from_floats(const Shape& shape, std::span<const float> values);
  static Tensor from_ints(DType dtype, const Shape& shape, std::span<const int64_t> values);
  // Throws unless `size` is exactly what the shape needs, before allocating anything.
  static Tensor from_bytes(DType dtype, const Shape& shape, const void* bytes, size_t size);

  // False for a default-constructed tensor.
  explicit operator bool() const { return owner_ != nullptr; }
  Tensor reshaped(const Shape& other) const;  // shares the data
  Tensor converted(DType other) const;        // shares the data if the dtype is the same

 private:
  std::shared_ptr<const void> owner_;
};

// The value of a list. An element that was never written is a default-constructed tensor.
using List = std::vector<Tensor>;

// Throws if a size is negative or past kMaxDimension, or the total is past kMaxTensorBytes.
size_t checked_bytes(DType dtype, const Shape& shape);
bool identical(const View& a, const View& b);  // same dtype, shape and bytes
std::string to_string(const View& view);       // "float32[1, 3]"

}  // namespace treadle::core

TREADLE_FORMATTABLE(treadle::core::View);
TREADLE_FORMATTABLE(treadle::core::Tensor);
