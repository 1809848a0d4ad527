#include "base/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>

#include "base/error.h"

namespace treadle::core {
namespace {

bool is_utf8(std::string_view text) {
  std::array<wchar_t, 4096> wide;
  char* in = const_cast<char*>(text.data());
  size_t in_left = text.size();
  iconv_t converter = iconv_open("WCHAR_T", "UTF-8");
  for (errno = E2BIG; in_left > 0 && errno == E2BIG;) {
    char* out = reinterpret_cast<char*>(wide.data());
    size_t out_left = sizeof wide;
    iconv(converter, &in, &in_left, &out, &out_left);
  }
  iconv_close(converter);
  return in_left == 0 && text.find('\0') == std::string_view::npos;
}

template <class Number>
std::optional<Number> parse(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string_view checked_text(std::string_view bytes, const std::string& name) {
  require(is_utf8(bytes), "{}: expected text in UTF-8, found other bytes; save it as UTF-8", name);
  return bytes.starts_with("\xef\xbb\xbf") ? bytes.substr(3) : bytes;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    text.remove_prefix(lines.emplace_back(text.substr(0, text.find_first_of("\r\n"))).size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  }
  return lines;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t begin = 0; begin <= text.size(); begin += parts.back().size() + 1)
    parts.emplace_back(text.substr(begin, text.find_first_of(separators, begin) - begin));
  return parts;
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::optional<double> parse_real(std::string_view text) { return parse<double>(text); }
std::optional<int64_t> parse_integer(std::string_view text) { return parse<int64_t>(text); }

}  // namespace treadle::core
