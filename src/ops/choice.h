#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ir/attrs.h"

namespace treadle::core {

// A text attribute as the enumerator at the same position as its value is in `names`.
template <class Enum>
Enum choice_of(const Attrs& attrs, std::string_view attr, std::span<const std::string_view> names) {
  const std::string& text = attrs.text(attr);
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == text) return static_cast<Enum>(i);
  }
  std::string known;
  for (const std::string_view name : names) known += fmt::format("{}{}", known.empty() ? "" : ", ", name);
  fail("{} is '{}'; expected one of {}", attr, text, known);
}

}  // namespace treadle::core
