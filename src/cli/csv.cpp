#include "cli/csv.h"

#include <csv.h>

#include <algorithm>

#include "treadle/utility.h"

namespace treadle::cli {
namespace {

// A signed number is no formula.
std::string without_formula(std::string_view text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0 && !utility::parse_real(text);
  return (is_formula ? "'" : "") + std::string(text);
}

std::string in_quotes(const std::string& text) {
  std::string quoted(csv_write(nullptr, 0, text.data(), text.size()), ' ');
  csv_write(quoted.data(), quoted.size(), text.data(), text.size());
  return quoted;
}

}  // namespace

char find_separator(const std::vector<std::string_view>& lines) {
  for (const char separator : {'\t', ';', '|', ','}) {
    const auto holds_it = [&](std::string_view line) { return split_cells(line, separator).size() > 1; };
    if (2 * std::ranges::count_if(lines, holds_it) >= std::ssize(lines)) return separator;
  }
  return ' ';
}

Cells split_cells(std::string_view line, char separator) {
  Cells row;
  const auto add = [](void* data, size_t size, void* to) {
    static_cast<Cells*>(to)->emplace_back(utility::trimmed({static_cast<char*>(data), size}));
  };
  csv_parser parser;
  csv_init(&parser, 0);
  csv_set_delim(&parser, separator);
  csv_parse(&parser, line.data(), line.size(), add, nullptr, &row);
  csv_fini(&parser, add, nullptr, &row);
  csv_free(&parser);
  if (separator == ' ') std::erase(row, "");
  return row;
}

std::string csv_cell(std::string_view text) {
  const std::string safe = without_formula(text);
  return safe.find_first_of(",\"\r\n") == std::string::npos ? safe : in_quotes(safe);
}

std::string tsv_cell(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\n' || c == '\r'; }, ' ');
  if (!text.starts_with('"')) return without_formula(text);
  return in_quotes(text);
}

}  // namespace treadle::cli
