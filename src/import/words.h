#pragma once

#include <algorithm>
#include <ranges>
#include <string_view>

namespace treadle::core {

// Whether a list of words, separated by spaces, holds this one.
inline bool has_word(std::string_view words, std::string_view word) {
  return std::ranges::any_of(std::views::split(words, ' '), [&](auto each) { return std::ranges::equal(each, word); });
}

}  // namespace treadle::core
