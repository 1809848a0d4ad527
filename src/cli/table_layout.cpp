#include "cli/table_layout.h"

#include <algorithm>
#include <map>

#include "treadle/format.h"

namespace treadle::cli {
namespace {

using utility::require;

constexpr size_t kMostProbes = 64;

bool is_number(const std::string& cell) { return number_in(cell).has_value(); }

// Also text that was meant as a number, such as 1.234,5 or 1e999, or with Unicode's minus or full-width digits.
bool is_number_like(const std::string& cell) {
  const std::string first_character = cell.substr(0, 3);
  if (first_character == "\u2212" || (first_character >= "\uff10" && first_character <= "\uff19")) return true;
  return is_number(cell) || (cell.find_first_not_of("0123456789.,' +-eE%$") == std::string::npos &&
                             cell.find_first_of("0123456789") < cell.find_first_of("eE"));
}

// Evenly spread, and with both ends.
std::vector<size_t> spread(std::span<const size_t> lines) {
  const size_t count = std::min(lines.size(), kMostProbes);
  std::vector<size_t> chosen(count);
  for (size_t i = 0; i < count; ++i) chosen[i] = lines[i * (lines.size() - 1) / std::max<size_t>(count - 1, 1)];
  return chosen;
}

}  // namespace

bool is_missing(const std::string& cell) {
  constexpr std::string_view kMarks[] = {"n/a",  "na",  "n.a.", "<na>",    "nat",    "null",
                                         "none", "nil", "\\n",  "no data", "\u2013", "\u2014"};
  const bool is_spreadsheet_error = cell == "#N/A" || (cell.starts_with('#') && cell.find_first_of("!?") != cell.npos);
  return cell.find_first_not_of("-.?*") == std::string::npos || is_spreadsheet_error ||
         std::ranges::count(kMarks, utility::lower_case(cell)) > 0;
}

bool counts_up(const Cells& row, size_t from) {
  for (size_t i = from; i < row.size(); ++i)
    if (row[i] != std::to_string(i - from)) return false;
  return row.size() > from;
}

bool is_blank(std::string_view line) {
  return line.find_first_not_of(" \t,;|\"") == std::string_view::npos || line.starts_with("# ");
}

std::optional<double> number_in(std::string cell) {
  std::ranges::replace(cell, ',', '.');
  return utility::parse_real(cell);
}

TableLayout::TableLayout(std::string_view text) : lines_(utility::split_lines(text)) {
  std::vector<size_t> filled, with_digits;
  for (size_t i = 0; i < lines_.size(); ++i) {
    if (is_blank(lines_[i])) continue;
    filled.push_back(i);
    if (lines_[i].find_first_of("0123456789") != std::string_view::npos) with_digits.push_back(i);
  }
  require(!filled.empty(), "expected rows of numbers, found an empty file");
  if (with_digits.empty()) with_digits = filled;

  // Titles stand at the start, and may have any form.
  std::vector<std::string_view> later;
  for (const size_t line : spread(std::span(with_digits).subspan((with_digits.size() - 1) / 2)))
    later.push_back(lines_[line]);
  separator_ = find_separator(later);
  find_columns(spread(with_digits));

  // In a single column, "" is how pandas writes a missing value.
  if (width() == 1) {
    for (size_t i = 0; i < lines_.size(); ++i)
      if (utility::trimmed(lines_[i]) == "\"\"") filled.push_back(i);
    std::ranges::sort(filled);
  }
  find_header(filled);
}

Cells TableLayout::cells(size_t line) const {
  Cells row = split_cells(lines_[line], separator_);
  while (row.size() > width() && row.back().empty()) row.pop_back();
  if (row.empty()) row.emplace_back();
  return row;
}

// The data is as wide as most rows with numbers are. Of two such widths, the lesser is that of rows cut short.
void TableLayout::find_columns(const std::vector<size_t>& probes) {
  std::map<size_t, std::vector<Cells>, std::greater<>> by_width;
  for (const size_t line : probes)
    if (Cells row = split_cells(lines_[line], separator_); std::ranges::any_of(row, is_number))
      by_width[row.size()].push_back(std::move(row));
  require(!by_width.empty(), "expected numbers, with no unit or thousands separator, on line {}; found '{}'",
          probes.back() + 1, lines_[probes.back()].substr(0, 80));
  const auto count_of = [](const auto& entry) { return entry.second.size(); };
  const std::vector<Cells>& rows = std::ranges::max_element(by_width, {}, count_of)->second;
  typical_ = rows[rows.size() / 2];

  const auto is_empty_at = [&](size_t column) {
    return std::ranges::all_of(rows, [&](const Cells& row) { return row[column].empty(); });
  };
  while (is_empty_at(typical_.size() - 1)) typical_.pop_back();
  for (size_t column = 0; column < typical_.size(); ++column)
    is_numeric_.push_back(std::ranges::any_of(rows, [&](const Cells& row) { return is_number(row[column]); }) ||
                          std::ranges::all_of(rows, [&](const Cells& row) { return is_missing(row[column]); }));
}

// A row of gaps is data, so that reading it is an error.
void TableLayout::find_header(const std::vector<size_t>& filled) {
  const auto holds_number = [&](size_t line) { return has_number(cells(line)) && !is_header(cells(line)); };
  size_t last_header = 0;
  for (auto line = filled.begin(); line != filled.end() && !holds_number(*line); ++line)
    if (is_header(cells(*line))) last_header = *line;

  auto first = filled.begin();
  for (; first != filled.end(); ++first) {
    Cells row = cells(*first);
    if (*first < last_header && row == Cells{""}) continue;
    const bool is_spoilt = !headers_.empty() && *first > last_header && std::ranges::any_of(row, is_number);
    if (!is_header(row) && (has_number(row) || is_gap(row) || is_spoilt)) break;
    // It may be a title or a row of units, but also a step whose values are words.
    if (!headers_.empty())
      utility::notice(
          fmt::format("line {} holds no numbers, and is passed over: {}", *first + 1, lines_[*first].substr(0, 80)));
    if (is_header(row)) headers_.push_back(std::move(row));
  }
  data_lines_.assign(first, filled.end());
  require(!data_lines_.empty(), "expected rows of numbers, found only a header");

  const Cells top = cells(data_lines_[0]);
  const auto is_integer = [](const std::string& cell) { return utility::parse_integer(cell).has_value(); };
  const bool has_only_integers = std::ranges::all_of(cells(data_lines_.back()), is_integer);
  require(!headers_.empty() || top.size() < 2 || !counts_up(top) || has_only_integers,
          "line {} counts from 0, and may be a header or data; give the columns names, or remove the line",
          data_lines_[0] + 1);
}

// It has words where the data has numbers. The first column may have no name, as pandas writes its index.
bool TableLayout::is_header(const Cells& row) const {
  if (row.size() != width()) return false;
  if (headers_.empty() && row[0].empty() && counts_up(row, 1)) return true;
  return !has_number(row) && !is_gap(row) && (width() == 1 || !row.back().empty());
}

bool TableLayout::has_number(const Cells& row) const {
  // A title may hold a number too.
  if (row.size() != width()) {
    const size_t last = std::min(row.size(), width()) - 1;
    return is_number(row[last]) && (is_number(row[0]) || row.size() > width() || starts_with_digit(row[0]));
  }
  for (size_t column = 0; column < width(); ++column)
    if (is_numeric_[column] && is_number_like(row[column])) return true;
  return false;
}

// A step with no values: it has a date or time as the others have, or only marks for missing values.
bool TableLayout::is_gap(const Cells& row) const {
  if (!is_numeric_[0] && starts_with_digit(typical_[0])) {
    const auto form_of = [](std::string cell) {
      std::erase_if(cell, [](char c) { return c >= '0' && c <= '9'; });
      return cell;
    };
    if (starts_with_digit(row[0]) && form_of(row[0]) == form_of(typical_[0])) return true;
  }
  bool has_mark = false;
  for (size_t column = 0; column < std::min(row.size(), width()); ++column) {
    if (!is_numeric_[column]) continue;
    // These can also be a column's name.
    const std::string word = utility::lower_case(row[column]);
    const bool is_failure = !headers_.empty() && (word == "err" || word == "error" || word == "missing");
    if (!is_missing(row[column]) && !is_failure) return false;
    has_mark |= !row[column].empty();
  }
  // A spreadsheet pads a title with empty cells, but no title comes after the header.
  return row.size() == width() && (has_mark || width() == 1 || !headers_.empty());
}

}  // namespace treadle::cli
