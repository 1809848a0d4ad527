#pragma once

#include <fmt/core.h>

#include "treadle/utility.h"

// Messages through the fmt library, which no other public header needs. treadle.h leaves this one out.
namespace treadle::utility {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw Error(fmt::vformat(format, fmt::make_format_args(args...)));
}

// The arguments are formatted only on failure.
template <class... Args>
void require(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) [[unlikely]]
    fail<Args...>(format, args...);
}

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

}  // namespace treadle::utility

// A Tensor prints as its type.
template <class T>
  requires std::same_as<T, treadle::DType> || std::same_as<T, treadle::Size> || std::same_as<T, treadle::Type> ||
           std::same_as<T, treadle::Tensor>
struct fmt::formatter<T, char> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  auto format(const T& value, format_context& context) const {
    if constexpr (std::same_as<T, treadle::Tensor>)
      return fmt::format_to(context.out(), "{}", treadle::to_string(treadle::utility::type_of(value)));
    else
      return fmt::format_to(context.out(), "{}", treadle::to_string(value));
  }
};
