#include "base/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

namespace treadle::core {
namespace {

struct Half {
  uint16_t bits;
};
struct BFloat {
  uint16_t bits;
};
struct Bool {
  uint8_t byte;
};

template <class Visitor>
auto visit(const View& view, Visitor visitor) {
  switch (view.dtype) {
    case DType::f32: return visitor(view.as<float>());
    case DType::f16: return visitor(view.as<Half>());
    case DType::bf16: return visitor(view.as<BFloat>());
    case DType::f64: return visitor(view.as<double>());
    case DType::i8: return visitor(view.as<int8_t>());
    case DType::i16: return visitor(view.as<int16_t>());
    case DType::i32: return visitor(view.as<int32_t>());
    case DType::i64: return visitor(view.as<int64_t>());
    case DType::u8: return visitor(view.as<uint8_t>());
    case DType::u16: return visitor(view.as<uint16_t>());
    case DType::u32: return visitor(view.as<uint32_t>());
    case DType::u64: return visitor(view.as<uint64_t>());
    default: return visitor(view.as<Bool>());
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(half_to_float(value.bits));
  } else if constexpr (std::is_same_v<From, BFloat>) {
    return convert<To>(bfloat_to_float(value.bits));
  } else if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(int{value.byte != 0});
  } else if constexpr (std::is_same_v<To, Half>) {
    return {float_to_half(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, BFloat>) {
    return {float_to_bfloat(static_cast<float>(value))};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {value != 0};
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return value <= static_cast<From>(Limits::min()) ? Limits::min() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class To>
To load(const View& view, int64_t index) {
  return visit(view, [&](auto* data) { return convert<To>(data[index]); });
}

template <class To>
std::vector<To> load_all(const View& view) {
  std::vector<To> values(view.count());
  visit(view, [&](auto* data) {
    for (To& value : values) value = convert<To>(*data++);
  });
  return values;
}

template <class From>
void store(const View& view, int64_t first, std::span<const From> values) {
  visit(view, [&]<class T>(T* data) {
    for (const From value : values) data[first++] = convert<T>(value);
  });
}

template <class From>
Tensor from_values(DType dtype, const Shape& shape, std::span<const From> values) {
  checked_bytes(dtype, shape);
  require(std::ssize(values) == shape.count(), "the shape {} needs {} values, but there are {}", shape, shape.count(),
          values.size());
  Tensor tensor(dtype, shape);
  store(tensor, 0, values);
  return tensor;
}

}  // namespace

double View::get(int64_t index) const { return load<double>(*this, index); }
int64_t View::get_int(int64_t index) const { return load<int64_t>(*this, index); }
void View::set(int64_t index, double value) const { store<double>(*this, index, {&value, 1}); }
void View::set_int(int64_t index, int64_t value) const { store<int64_t>(*this, index, {&value, 1}); }
std::vector<double> View::doubles() const { return load_all<double>(*this); }
std::vector<float> View::floats() const { return load_all<float>(*this); }
Ints View::ints() const { return load_all<int64_t>(*this); }

void View::assign(std::span<const double> values) const {
  require(std::ssize(values) == count(), "{} cannot take {} values", *this, values.size());
  store(*this, 0, values);
}

Tensor::Tensor(DType dtype, const Shape& shape) : View{dtype, shape} {
  constexpr size_t kAlignment = 64;
  const size_t size = checked_bytes(dtype, shape);
  // calloc gets large blocks from the system already zeroed, and untouched.
  void* block = std::calloc(size + kAlignment, 1);
  require(block != nullptr, "out of memory: {} needs {} bytes", *this, size);
  owner_ = std::shared_ptr<void>(block, std::free);
  size_t space = size + kAlignment;
  data = std::align(kAlignment, size, block, space);
}

Tensor Tensor::copy_of(const View& view) { return from_bytes(view.dtype, view.shape, view.data, view.bytes()); }

Tensor Tensor::from_doubles(DType dtype, const Shape& shape, std::span<const double> values) {
  return from_values(dtype, shape, values);
}

Tensor Tensor::from_floats(const Shape& shape, std::span<const float> values) {
  return from_values(DType::f32, shape, values);
}

Tensor Tensor::from_ints(DType dtype, const Shape& shape, std::span<const int64_t> values) {
  return from_values(dtype, shape, values);
}

Tensor Tensor::from_bytes(DType dtype, const Shape& shape, const void* bytes, size_t size) {
  const size_t needed = checked_bytes(dtype, shape);
  require(size == needed, "{}{} needs {} bytes, but there are {}", dtype, shape, needed, size);
  Tensor tensor(dtype, shape);
  if (size > 0) std::memcpy(tensor.data, bytes, size);
  if (dtype == DType::boolean)
    for (uint8_t& byte : std::span(tensor.as<uint8_t>(), size)) byte = byte != 0;
  return tensor;
}

Tensor Tensor::reshaped(const Shape& other) const {
  require(checked_bytes(dtype, other) == bytes(), "{} cannot be reshaped to {}", *this, other);
  return {View{dtype, other, data}, owner_};
}

Tensor Tensor::converted(DType other) const {
  if (other == dtype) return *this;
  if (!is_float(dtype) && !is_float(other)) return from_ints(other, shape, ints());
  if (other == DType::f32) return from_floats(shape, floats());
  return from_doubles(other, shape, doubles());
}

size_t checked_bytes(DType dtype, const Shape& shape) {
  // Empty axes count as 1, so that an empty tensor's strides stay in range too.
  double bytes = size_of(dtype);
  for (const int64_t size : shape) {
    require(size >= 0 && size <= kMaxDimension, "the shape {} has a size outside the limits of 0 and {}", shape,
            kMaxDimension);
    bytes *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  require(bytes <= kMaxTensorBytes, "{}{} is larger than the limit of {} GiB for a tensor", dtype, shape,
          kMaxTensorBytes >> 30);
  return shape.count() * size_of(dtype);
}

bool identical(const View& a, const View& b) {
  return a.dtype == b.dtype && a.shape == b.shape &&
         (a.data == b.data || a.count() == 0 || std::memcmp(a.data, b.data, a.bytes()) == 0);
}

std::string to_string(const View& view) { return to_string(view.dtype) + to_string(view.shape); }

}  // namespace treadle::core
