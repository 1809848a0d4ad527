#include "ir/attrs.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace treadle::core {
namespace {

template <class T>
const T& get(const Attrs& attrs, std::string_view name) {
  const Attr* attr = attrs.find(name);
  const T* value = attr ? std::get_if<T>(&attr->value) : nullptr;
  require(value != nullptr, "there is no attribute '{}' of the kind that is needed", name);
  return *value;
}

template <class T>
std::string_view bytes_of(const T& value) {
  const auto bytes = [](const void* data, size_t size) {
    return std::string_view(static_cast<const char*>(data), size);
  };
  if constexpr (std::is_arithmetic_v<T>)
    return bytes(&value, sizeof value);
  else if constexpr (std::is_same_v<T, Tensor>)
    return bytes(value.data, value ? value.bytes() : 0);
  else
    return bytes(value.data(), value.size() * sizeof value[0]);
}

// Comparing bytes tells 0 from -0, and lets NaN equal itself.
std::string_view bytes_of(const Attr& attr) {
  return std::visit([](const auto& value) { return bytes_of(value); }, attr.value);
}

bool same(const Attr& a, const Attr& b) {
  if (a.name != b.name || a.value.index() != b.value.index()) return false;
  const auto *x = std::get_if<Tensor>(&a.value), *y = std::get_if<Tensor>(&b.value);
  return x && *x && *y ? identical(*x, *y) : bytes_of(a) == bytes_of(b);
}

}  // namespace

Attr::Attr(std::string_view name, Value value, int) : name(name), value(std::move(value)) {}
Attr::Attr(std::string_view name, DType dtype) : name(name), value(static_cast<int64_t>(dtype)) {}
Attr::Attr(std::string_view name, double number) : name(name), value(number) {}
Attr::Attr(std::string_view name, std::string_view text) : name(name), value(std::string(text)) {}
Attr::Attr(std::string_view name, Ints numbers) : name(name), value(std::move(numbers)) {}
Attr::Attr(std::string_view name, Floats numbers) : name(name), value(std::move(numbers)) {}
Attr::Attr(std::string_view name, Tensor tensor) : name(name), value(std::move(tensor)) {}
Attr::Attr(const Attr&) = default;
Attr::Attr(Attr&&) noexcept = default;
Attr& Attr::operator=(const Attr&) = default;
Attr& Attr::operator=(Attr&&) noexcept = default;
Attr::~Attr() = default;

Attrs::Attrs(std::initializer_list<Attr> attrs) {
  for (const Attr& attr : attrs) set(attr);
}

int64_t Attrs::integer(std::string_view name) const { return get<int64_t>(*this, name); }
double Attrs::real(std::string_view name) const { return get<double>(*this, name); }
const std::string& Attrs::text(std::string_view name) const { return get<std::string>(*this, name); }
const Ints& Attrs::ints(std::string_view name) const { return get<Ints>(*this, name); }
const Floats& Attrs::reals(std::string_view name) const { return get<Floats>(*this, name); }
const Tensor& Attrs::tensor(std::string_view name) const { return get<Tensor>(*this, name); }

const Attr* Attrs::find(std::string_view name) const {
  for (const Attr& attr : attrs_)
    if (attr.name == name) return &attr;
  return nullptr;
}

Attrs& Attrs::set(Attr attr) {
  const auto place = std::find_if(attrs_.begin(), attrs_.end(), [&](const Attr& a) { return a.name >= attr.name; });
  if (place != attrs_.end() && place->name == attr.name)
    *place = std::move(attr);
  else
    attrs_.insert(place, std::move(attr));
  return *this;
}

bool Attrs::operator==(const Attrs& other) const {
  return std::equal(attrs_.begin(), attrs_.end(), other.attrs_.begin(), other.attrs_.end(), same);
}

size_t Attrs::hash() const {
  constexpr size_t kHashedBytes = 256;  // enough to tell weights apart without reading them whole
  size_t hash = 0;
  for (const Attr& attr : attrs_) {
    const std::string_view bytes = bytes_of(attr);
    hash = std::rotl(hash, 7) ^ (std::hash<std::string_view>()(bytes.substr(0, kHashedBytes)) + bytes.size());
  }
  return hash;
}

std::string to_string(const Attr& attr) {
  const auto text = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Floats>)
      return "[" + joined(value) + "]";
    else
      return fmt::format("{}", value);
  };
  return attr.name + "=" + std::visit(text, attr.value);
}

}  // namespace treadle::core
