#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/tensor.h"

namespace treadle::core {

using Floats = std::vector<double>;

// A named attribute, written {"axis", 1}, {"mode", "edge"} or {"perm", Ints{1, 0}}. Bools and dtypes are integers.
struct Attr {
  using Value = std::variant<int64_t, double, std::string, Ints, Floats, Tensor>;

  template <std::integral T>
  Attr(std::string_view name, T number) : Attr(name, Value(static_cast<int64_t>(number)), 0) {}
  Attr(std::string_view name, DType dtype);
  Attr(std::string_view name, double number);
  Attr(std::string_view name, std::string_view text);
  Attr(std::string_view name, Ints numbers);
  Attr(std::string_view name, Floats numbers);
  Attr(std::string_view name, Tensor tensor);
  Attr(const Attr&);
  Attr(Attr&&) noexcept;
  Attr& operator=(const Attr&);
  Attr& operator=(Attr&&) noexcept;
  ~Attr();

  std::string name;
  Value value;

 private:
  Attr(std::string_view name, Value value, int);
};

// A node has every attribute that its op declares, so the getters throw only on a misspelt name or the wrong kind.
class Attrs {
 public:
  Attrs() = default;
  Attrs(std::initializer_list<Attr> attrs);

  int64_t integer(std::string_view name) const;
  bool flag(std::string_view name) const { return integer(name) != 0; }
  DType dtype(std::string_view name) const { return dtype_from_number(integer(name)); }
  double real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  const Ints& ints(std::string_view name) const;
  const Floats& reals(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;

  const Attr* find(std::string_view name) const;
  Attrs& set(Attr attr);
  const std::vector<Attr>& all() const { return attrs_; }  // sorted by name

  bool operator==(const Attrs& other) const;  // tensors compare by content
  size_t hash() const;

 private:
  std::vector<Attr> attrs_;
};

std::string to_string(const Attr& attr);

}  // namespace treadle::core
