#include "cli/table.h"

#include <csv.h>

#include <algorithm>
#include <cmath>

namespace treadle::cli {
namespace {

using Cells = std::vector<std::string>;

// With either decimal mark.
std::optional<double> number_in(std::string text) {
  std::ranges::replace(text, ',', '.');
  return parse_real(text);
}

bool is_number(const std::string& text) { return number_in(text).has_value(); }

// Text that was meant as a number, such as 1.234,5.
bool is_number_like(const std::string& text) {
  return !text.empty() && text.find_first_not_of("0123456789.,' ") == std::string::npos;
}

class Table {
 public:
  explicit Table(std::string_view text) : lines_(split_lines(text)) {
    // A comment needs its space, since a spreadsheet's #N/A is a missing value.
    std::vector<size_t> filled;
    for (size_t i = 0; i < lines_.size(); ++i)
      if (lines_[i].find_first_not_of(" \t,;\"") != std::string_view::npos && !lines_[i].starts_with("# "))
        filled.push_back(i);
    require(!filled.empty(), "expected rows of numbers, found an empty file");
    // Titles and totals stand at the ends, so a row from the later half shows what the data is like.
    const size_t sample = filled[filled.size() * 3 / 4];
    constexpr std::string_view kSeparators = "\t;|,";
    const auto* separator =
        std::ranges::find_if(kSeparators, [&](char c) { return lines_[sample].find(c) != std::string_view::npos; });
    separator_ = separator == kSeparators.end() ? ' ' : *separator;
    sample_ = cells(sample);
    require(std::ranges::any_of(sample_, is_number), "expected numbers on line {}, found '{}'", sample + 1,
            lines_[sample].substr(0, 80));
    auto first = filled.begin();
    for (; *first != sample && !is_data(cells(*first)); ++first) header_ = cells(*first);
    rows_.assign(first, filled.end());
    if (header_.size() != sample_.size()) header_.clear();
    const Cells top = cells(rows_[0]);
    require(top.size() < 3 || !counts_up(top) || std::ranges::all_of(sample_, parse_integer_cell),
            "line {} counts from 0, and may be a header or data; give the columns names, or remove the line",
            rows_[0] + 1);
  }

  Tensor read(const Cells& wanted) const {
    const std::vector<size_t> columns = wanted.empty() ? numeric_columns() : find_columns(wanted);
    Tensor values(DType::f64, {std::ssize(rows_), std::ssize(columns)});
    double* next = values.values<double>().data();
    size_t with_comma = 0, with_point = 0;
    bool is_grouped = true;
    for (const size_t line : rows_) {
      const Cells row = cells(line);
      require(row.size() == sample_.size(), "expected {} values on line {}, found {}", sample_.size(), line + 1,
              row.size());
      for (const size_t column : columns) {
        const std::string& cell = row[column];
        const std::optional<double> number = number_in(cell);
        require(number.has_value(),
                "expected a number, with no thousands separator, on line {} in column {}; found '{}'", line + 1,
                label(column), cell);
        *next++ = *number;
        if (cell.find('.') != std::string::npos) with_point = line + 1;
        if (const size_t comma = cell.find(','); comma != std::string::npos) {
          with_comma = line + 1;
          is_grouped &= cell.size() - comma == 4 && std::abs(*number) >= 1;
        }
      }
    }
    require(!with_comma || !with_point,
            "line {} has a comma in a number and line {} a point; use one decimal mark, and no thousands separator",
            with_comma, with_point);
    require(!with_comma || !is_grouped || separator_ == ';',
            "the comma in a number on line {} may be a decimal mark or a thousands separator; use a point", with_comma);
    return values;
  }

 private:
  static bool parse_integer_cell(const std::string& cell) { return parse_integer(cell).has_value(); }

  // As the header that pandas gives to columns without names.
  static bool counts_up(const Cells& row, size_t from = 0) {
    for (size_t i = from; i < row.size(); ++i)
      if (row[i] != std::to_string(i - from)) return false;
    return row.size() > from;
  }

  Cells cells(size_t line) const {
    Cells row;
    const auto add = [](void* data, size_t size, void* to) {
      static_cast<Cells*>(to)->emplace_back(trimmed({static_cast<char*>(data), size}));
    };
    csv_parser parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, separator_);
    csv_parse(&parser, lines_[line].data(), lines_[line].size(), add, nullptr, &row);
    csv_fini(&parser, add, nullptr, &row);
    csv_free(&parser);
    if (separator_ == ' ') std::erase(row, "");
    while (row.size() > sample_.size() && row.back().empty()) row.pop_back();
    return row;
  }

  // A title or a header has words where the data has numbers.
  bool is_data(const Cells& row) const {
    if (row.size() > 1 && row[0].empty() && counts_up(row, 1)) return false;
    for (size_t i = 0; i < row.size(); ++i) {
      const bool is_word = !row[i].empty() && !is_number(row[i]) && !is_number_like(row[i]);
      if (is_word && (row.size() != sample_.size() || std::ranges::none_of(row, is_number))) return false;
    }
    return true;
  }

  std::string label(size_t column) const {
    return header_.empty() || header_[column].empty() ? std::to_string(column + 1)
                                                      : fmt::format("'{}'", header_[column]);
  }

  std::vector<size_t> numeric_columns() const {
    const Cells first = cells(rows_[0]);
    std::vector<size_t> columns;
    for (size_t i = 0; i < sample_.size(); ++i) {
      const bool is_index = i == 0 && header_.size() > 1 && header_[0].empty();
      const bool has_numbers = is_number(sample_[i]) || sample_[i].empty() || (i < first.size() && is_number(first[i]));
      if (has_numbers && !is_index)
        columns.push_back(i);
      else
        notice(
            fmt::format("the column {} is left out: it holds {}", label(i), is_index ? "the rows' numbers" : "text"));
    }
    return columns;
  }

  std::vector<size_t> find_columns(const Cells& wanted) const {
    std::vector<size_t> columns;
    for (const std::string& name : wanted) {
      auto found = std::ranges::find(header_, name);
      if (found == header_.end()) found = std::ranges::find(header_, lower_case(name), lower_case);
      const int64_t index = found != header_.end() ? found - header_.begin() : parse_integer(name).value_or(0) - 1;
      require(index >= 0 && index < std::ssize(sample_), "there is no column '{}'; the columns are {}", name,
              header_.empty() ? fmt::format("1 to {}", sample_.size()) : joined(header_));
      columns.push_back(index);
    }
    return columns;
  }

  std::vector<std::string_view> lines_;
  std::vector<size_t> rows_;  // the lines that hold data
  char separator_;
  Cells sample_, header_;
};

}  // namespace

Tensor read_table(const std::string& path, const std::vector<std::string>& columns) {
  const FileContents text = read_text(path, kMaxTableBytes);
  try {
    return Table(text.bytes).read(columns);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

std::string csv_cell(std::string_view text) {
  const std::string safe = (text.find_first_of("=+-@\t\r") == 0 ? "'" : "") + std::string(text);
  if (safe.find_first_of(",\"\r\n") == std::string::npos) return safe;
  std::string quoted(csv_write(nullptr, 0, safe.data(), safe.size()), ' ');
  csv_write(quoted.data(), quoted.size(), safe.data(), safe.size());
  return quoted;
}

}  // namespace treadle::cli
