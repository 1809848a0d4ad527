#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <vector>

#include "treadle/error.h"

namespace treadle::core {

using treadle::Error;

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(format, fmt::make_format_args(args...));
}

// The arguments are formatted only on failure.
template <class... Args>
void require(bool holds, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!holds) [[unlikely]]
    throw_error(format, fmt::make_format_args(args...));
}

// Declared here because argument-dependent lookup would not find it.
std::string to_string(const std::vector<int64_t>& values);

// Formats through the type's to_string, so that this header needs only fmt's light core.
struct StringFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace treadle::core

#define TREADLE_FORMATTABLE(Type) \
  template <>                     \
  struct fmt::formatter<Type> : treadle::core::StringFormatter {}
