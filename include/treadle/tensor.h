#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "treadle/enums.h"
#include "treadle/error.h"

namespace treadle {

namespace api {
struct Access;
}

using Shape = std::vector<int64_t>;

// The DType of a C++ number.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<std::remove_const_t<T>, bool>) return DType::boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::f32 : DType::f64;
  const int first = static_cast<int>(std::is_signed_v<T> ? DType::i8 : DType::u8);
  return static_cast<DType>(first + (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4));
}

// Dense row-major data. Copies share it.
class Tensor {
 public:
  Tensor() = default;
  // Zeros on the host.
  Tensor(DType dtype, Shape shape);
  // A copy of the values, whose number must fit the shape.
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    return {dtype_of<T>(), std::move(shape), values.data(), values.size()};
  }
  // The caller's memory, with no copy. `owner`, if given, is held for as long as the tensor or a copy of it lives.
  static Tensor borrow(DType dtype, Shape shape, void* data, Place place = Place::host,
                       std::shared_ptr<const void> owner = nullptr);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Place place() const { return place_; }
  void* data() const { return data_; }
  int64_t count() const;
  size_t bytes() const { return static_cast<size_t>(count()) * size_of(dtype_); }

  // Throws unless it is on the host and holds T.
  template <class T>
  std::span<T> values() const {
    expect(dtype_of<T>());
    return {static_cast<T*>(data_), static_cast<size_t>(count())};
  }
  // With data of its own. Throws unless it is on the host.
  Tensor copy() const;

 private:
  friend struct api::Access;
  Tensor(DType dtype, Shape shape, const void* values, size_t count);
  void expect(DType dtype) const;

  DType dtype_ = DType::f32;
  Place place_ = Place::host;
  Shape shape_ = {0};
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

// NumPy's .npy files.
Tensor read_npy(const std::string& path);
void write_npy(const std::string& path, const Tensor& tensor);

}  // namespace treadle
