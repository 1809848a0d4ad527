#include "api/access.h"
#include "base/text.h"
#include "runtime/custom_call.h"

namespace treadle {

using api::Access;

Size::Size(const std::string& name) : Size(Access::size(core::Dim::symbol(name))) {}

Size operator+(const Size& a, const Size& b) { return Access::size(Access::dim(a) + Access::dim(b)); }
Size operator-(const Size& a, const Size& b) { return Access::size(Access::dim(a) - Access::dim(b)); }
Size operator*(const Size& a, const Size& b) { return Access::size(Access::dim(a) * Access::dim(b)); }
Size operator/(const Size& a, const Size& b) { return Access::size(floor_div(Access::dim(a), Access::dim(b))); }

std::string to_string(const Size& size) { return to_string(Access::dim(size)); }

std::string to_string(const Type& type) {
  core::Type inner(type.dtype);
  if (type.shape) inner.shape.emplace();
  for (const Size& size : type.shape.value_or(Sizes())) inner.shape->push_back(Access::dim(size));
  return to_string(inner);
}

namespace api {

core::Dim Access::dim(const Size& size) {
  return size.expression_ ? *static_cast<const core::Dim*>(size.expression_.get()) : core::Dim(size.value_);
}

Size Access::size(const core::Dim& dim) {
  if (dim.is_constant()) return dim.value();
  Size size(0);
  size.expression_ = std::make_shared<core::Dim>(dim);
  return size;
}

Type to_public(const core::Type& type) {
  Type outer{type.dtype};
  if (type.has_rank()) outer.shape.emplace();
  for (const core::Dim& dim : type.shape.value_or(core::Dims())) outer.shape->push_back(Access::size(dim));
  return outer;
}

std::vector<Port> to_ports(const std::vector<std::string>& names, const core::Values& values) {
  std::vector<Port> ports;
  for (size_t i = 0; i < names.size(); ++i) ports.push_back({names[i], to_public(values[i]->type)});
  return ports;
}

Attributes to_public(const core::Attrs& attrs) { return public_attributes(attrs); }

core::Attrs to_core(const Attributes& attributes) {
  core::Attrs attrs;
  for (const auto& entry : attributes)
    std::visit([&](const auto& value) { attrs.set({entry.first, value}); }, entry.second);
  return attrs;
}

void NamedSizes::note(const core::Type& type) {
  for (const core::Dim& dim : type.shape.value_or(core::Dims()))
    if (dim.symbol_id()) symbols_.emplace(to_string(dim), dim);
}

core::Dims NamedSizes::dims(const Sizes& sizes, const std::string& input) {
  require(sizes.size() <= core::kMaxRank, "the input '{}' has {} axes; the limit is {}", input, sizes.size(),
          core::kMaxRank);
  core::Dims dims;
  for (const Size& size : sizes) {
    const core::Dim dim = Access::dim(size);
    require(dim.is_constant() ? dim.value() >= 0 && dim.value() <= core::kMaxDimension : dim.symbol_id().has_value(),
            "each size of the input '{}' must be a name, or a number from 0 to {}; found {}", input,
            core::kMaxDimension, dim);
    dims.push_back(dim.is_constant() ? dim : symbols_.emplace(to_string(dim), dim).first->second);
  }
  return dims;
}

size_t port_index(const std::vector<std::string>& names, const std::string& name, std::string_view kind) {
  const int index = core::find_port(names, name);
  if (index < 0) fail("there is no {0} named '{1}'; the {0}s are: {2}", kind, name, core::joined(names));
  return index;
}

}  // namespace api
}  // namespace treadle
