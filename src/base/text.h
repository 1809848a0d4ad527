#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace treadle::core {

// The formatted items of a range, with a separator between them.
template <class Range>
std::string joined(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += fmt::format("{}{}", before, item);
    before = separator;
  }
  return text;
}

}  // namespace treadle::core
