#include "cli/table.h"

#include <algorithm>
#include <cmath>

#include "cli/table_layout.h"
#include "treadle/format.h"

namespace treadle::cli {
namespace {

using utility::lower_case;
using utility::require;
using Columns = std::vector<size_t>;

std::string label(const TableLayout& layout, size_t column) {
  const std::string name = layout.headers().empty() ? "" : layout.headers()[0][column];
  return name.empty() ? std::to_string(column + 1) : fmt::format("'{}'", name);
}

Columns numeric_columns(const TableLayout& layout) {
  Columns columns;
  for (size_t i = 0; i < layout.width(); ++i) {
    const bool is_index = i == 0 && layout.width() > 1 && !layout.headers().empty() && layout.headers()[0][0].empty();
    if (layout.is_numeric(i) && !is_index)
      columns.push_back(i);
    else
      utility::notice(fmt::format("the column {} is left out: it holds {}", label(layout, i),
                                  is_index ? "the rows' numbers" : "text"));
  }
  return columns;
}

size_t find_column(const TableLayout& layout, const std::string& name) {
  for (const Cells& header : layout.headers()) {
    auto found = std::ranges::find(header, name);
    if (found == header.end()) found = std::ranges::find(header, lower_case(name), lower_case);
    if (found != header.end()) return found - header.begin();
  }
  const int64_t number = utility::parse_integer(name).value_or(0);
  require(number >= 1 && number <= static_cast<int64_t>(layout.width()), "there is no column '{}'; the columns are {}",
          name,
          layout.headers().empty() ? fmt::format("1 to {}", layout.width()) : utility::joined(layout.headers()[0]));
  return number - 1;
}

bool names_a_summary(const std::string& cell) {
  constexpr std::string_view kWords[] = {"total",  "totals", "subtotal",   "sum",    "average", "avg",     "mean",
                                         "median", "min",    "minimum",    "max",    "maximum", "std",     "stdev",
                                         "count",  "summe",  "mittelwert", "gesamt", "moyenne", "promedio"};
  const auto is_summary = [&](const std::string& word) { return std::ranges::count(kWords, word) > 0; };
  return std::ranges::any_of(utility::split(lower_case(cell), " :.()"), is_summary);
}

// The first column that is not read says what a row is. A total, or a header with numbers for names, differs there.
void check_row_labels(const TableLayout& layout, const Columns& columns) {
  size_t key = 0;
  while (key < layout.width() && (std::ranges::count(columns, key) > 0 || (key > 0 && layout.is_numeric(key)))) ++key;
  if (key == layout.width()) return;
  const auto label_on = [&](size_t line) {
    const Cells row = layout.cells(line);
    return key < row.size() ? row[key] : "";
  };
  const std::vector<size_t>& lines = layout.data_lines();
  size_t stamps = 0, summaries = 0;
  for (const size_t line : lines) {
    const std::string text = label_on(line);
    stamps += starts_with_digit(text);
    summaries += !starts_with_digit(text) && names_a_summary(text);
  }
  // Free text, such as a status, can say anything.
  const bool is_stamped = key == 0 && 2 * stamps >= lines.size();
  if (is_stamped ? stamps == lines.size() : summaries == 0 || summaries == lines.size()) return;
  for (const size_t line : key == 0 ? std::span(lines) : std::span(lines).last(1)) {
    const std::string text = label_on(line);
    require(starts_with_digit(text) || !(is_stamped || names_a_summary(text)),
            "line {} has '{}' in column {}, so it looks like a total or a header, and not like a step; remove the line",
            line + 1, text, label(layout, key));
  }
}

Tensor read_values(const TableLayout& layout, const Columns& columns) {
  Tensor values(DType::f64, {std::ssize(layout.data_lines()), std::ssize(columns)});
  double* next = values.values<double>().data();
  size_t with_comma = 0, with_point = 0;
  bool is_grouped = true;
  for (const size_t line : layout.data_lines()) {
    const Cells row = layout.cells(line);
    require(row.size() == layout.width(), "expected {} values on line {}, found {}", layout.width(), line + 1,
            row.size());
    for (const size_t column : columns) {
      const std::string& cell = row[column];
      const std::optional<double> number = number_in(cell);
      if (!number)
        utility::fail("expected a number, with no thousands separator, on line {} in column {}; found '{}'", line + 1,
                      label(layout, column), cell);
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
  require(!with_comma || !is_grouped || layout.separator() == ';',
          "the comma in a number on line {} may be a decimal mark or a thousands separator; use a point", with_comma);
  return values;
}

}  // namespace

Table read_table(const std::string& path, const std::vector<std::string>& wanted) {
  const utility::FileContents file = utility::read_text(path, kMaxTableBytes);
  try {
    const TableLayout layout(file.bytes);
    Columns columns = wanted.empty() ? numeric_columns(layout) : Columns();
    for (const std::string& name : wanted) columns.push_back(find_column(layout, name));
    Table table{path, read_values(layout, columns), layout.data_lines(), !layout.headers().empty()};
    check_row_labels(layout, columns);
    for (size_t& line : table.lines) ++line;
    return table;
  } catch (const Error& error) {
    utility::fail("{}: {}", path, error.what());
  }
}

}  // namespace treadle::cli
