#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Text as people save it.
namespace treadle::core {

// Without its BOM. Throws, naming the file, unless it is UTF-8.
std::string_view checked_text(std::string_view bytes, const std::string& name);
// At any line ending.
std::vector<std::string_view> split_lines(std::string_view text);
std::vector<std::string> split(std::string_view text, std::string_view separators);
// Without the spaces and tabs around it.
std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
// If the whole text is one.
std::optional<double> parse_real(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);

}  // namespace treadle::core
