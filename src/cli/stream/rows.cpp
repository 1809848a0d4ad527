#include "cli/stream/rows.h"

#include <algorithm>
#include <cmath>

#include "cli/table_layout.h"

namespace treadle::cli {
namespace {

constexpr int kMostTitleLines = 50;

bool is_number(const std::string& cell) { return number_in(cell).has_value(); }

}  // namespace

RowReader::RowReader(int64_t features, Words columns, std::string id_column)
    : features_(features), wanted_(std::move(columns)), id_name_(std::move(id_column)) {
  require(wanted_.empty() || std::ssize(wanted_) == features_,
          "the model takes {} numbers a step, but --columns names {}", features_, wanted_.size());
}

std::optional<size_t> RowReader::find_column(const std::string& name, size_t count) const {
  auto found = std::ranges::find(header_, name);
  if (found == header_.end()) found = std::ranges::find(header_, lower_case(name), lower_case);
  const int64_t index = found != header_.end() ? found - header_.begin() : parse_integer(name).value_or(0) - 1;
  return index >= 0 && index < static_cast<int64_t>(count) ? std::optional<size_t>(index) : std::nullopt;
}

// A header has as many cells as the data. A title, which may hold a date, is told from data by its words.
bool RowReader::starts_data(const Words& cells) {
  const bool follows_header = header_.size() == cells.size();
  const int64_t numbers = std::ranges::count_if(cells, is_number);
  const bool is_sentence = separator_ == ' ' && numbers < std::ssize(cells) - (id_name_.empty() ? 0 : 1);
  const int64_t gaps = std::ranges::count_if(cells, is_missing);
  if (numbers == 0 || numbers + gaps < features_ || (is_sentence && !follows_header)) return false;
  if (cells.size() > 1 && cells[0].empty() && counts_up(cells, 1)) return false;
  require(follows_header || cells.size() < 3 || !counts_up(cells),
          "it counts from 0, and may be a header or data; give the columns names");
  if (!follows_header) header_.clear();

  const auto column = [&](const std::string& name) {
    const std::optional<size_t> found = find_column(name, cells.size());
    require(found.has_value(), "there is no column '{}'; the columns are {}", name,
            header_.empty() ? fmt::format("1 to {}", cells.size()) : joined(header_));
    return *found;
  };
  if (!id_name_.empty()) id_column_ = column(id_name_);
  for (const std::string& name : wanted_) columns_.push_back(column(name));
  for (size_t i = 0; wanted_.empty() && i < cells.size(); ++i) {
    const bool is_index = i == 0 && header_.size() > 1 && header_[0].empty();
    if (i == id_column_) continue;
    if (!is_index && (is_number(cells[i]) || is_missing(cells[i])))
      columns_.push_back(i);
    else
      notice(fmt::format("column {} is left out: it holds {}", i + 1, is_index ? "the rows' numbers" : "text"));
  }
  require(std::ssize(columns_) == features_,
          "the model takes {} numbers a step, but the row has {}; --columns can choose among them", features_,
          columns_.size());
  width_ = cells.size();
  return true;
}

double RowReader::number(const Words& cells, size_t column) {
  const std::string& cell = cells[column];
  const std::optional<double> value = number_in(cell);
  require(value.has_value(), "expected a number, with no thousands separator, in column {}; found '{}'", column + 1,
          cell);
  const size_t mark = cell.find_first_of(".,");
  if (mark == std::string::npos) return *value;
  require(decimal_mark_ == 0 || decimal_mark_ == cell[mark],
          "numbers have both commas and points; use one decimal mark, and no thousands separator");
  const bool may_group = cell[mark] == ',' && cell.size() - mark == 4 && std::abs(*value) >= 1 && separator_ != ';';
  require(decimal_mark_ != 0 || !may_group,
          "the comma in '{}' may be a decimal mark or a thousands separator; use a point", cell);
  decimal_mark_ = cell[mark];
  return *value;
}

std::optional<Row> RowReader::read(const std::string& line) {
  if (is_blank(line)) return std::nullopt;
  if (width_ == 0) separator_ = find_separator({line});
  Words cells = split_cells(line, separator_);
  while (cells.size() > std::max(width_, header_.size()) && cells.back().empty()) cells.pop_back();
  if (width_ == 0 && !starts_data(cells)) {
    header_ = cells;
    last_passed_ = line.substr(0, 80);
    if (std::ranges::any_of(cells, is_number))
      notice(fmt::format("'{}' is taken for a title or a header", last_passed_));
    if (++lines_passed_ == kMostTitleLines || std::ranges::all_of(cells, is_number)) finish();
    return std::nullopt;
  }
  require(cells.size() == width_, "expected {} values, found {}", width_, cells.size());
  Row row{id_column_ ? cells[*id_column_] : ""};
  require(!id_column_ || !row.id.empty(), "the id is missing");
  for (const size_t column : columns_) row.values.push_back(number(cells, column));
  return row;
}

void RowReader::finish() const {
  require(width_ > 0 || lines_passed_ == 0, "expected rows of {} numbers, found '{}'", features_, last_passed_);
}

}  // namespace treadle::cli
