#pragma once

#include <concepts>
#include <map>
#include <optional>
#include <variant>

#include "treadle/tensor.h"

namespace treadle {

// The size of an axis: a number, a name for a dynamic dimension, or arithmetic on those.
class Size {
 public:
  // NOLINTBEGIN(google-explicit-constructor): {"batch", 1, 32, "width"} is a shape
  template <std::integral T>
  Size(T value) : value_(static_cast<int64_t>(value)) {}
  Size(const char* name) : Size(std::string(name)) {}
  Size(const std::string& name);
  // NOLINTEND(google-explicit-constructor)

  // Absent unless it is a number.
  std::optional<int64_t> value() const { return expression_ ? std::nullopt : std::optional(value_); }

 private:
  friend struct api::Access;
  int64_t value_ = 0;
  std::shared_ptr<const void> expression_;
};
using Sizes = std::vector<Size>;

Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);
Size operator/(const Size& a, const Size& b);  // rounds down
std::string to_string(const Size& size);       // "floor(width/4) - 1"

// What is known about a tensor before it is computed.
struct Type {
  DType dtype = DType::f32;
  std::optional<Sizes> shape;  // absent if even the rank is known only at run time
};
std::string to_string(const Type& type);  // "float32[N, 3]"

// An op's settings. Flags are integers.
using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;
using Attributes = std::map<std::string, Attribute>;

}  // namespace treadle
