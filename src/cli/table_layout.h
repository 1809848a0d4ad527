#pragma once

#include <optional>

#include "cli/csv.h"

namespace treadle::cli {

// With either decimal mark.
std::optional<double> number_in(std::string cell);
// As loggers, databases, pandas, R and spreadsheets write a missing value.
bool is_missing(const std::string& cell);
// As the header that pandas gives to columns without names.
bool counts_up(const Cells& row, size_t from = 0);
// Or a comment, which needs its space, since a spreadsheet's #N/A is a missing value.
bool is_blank(std::string_view line);

// Which lines of a CSV file are titles, the header and data, and which columns hold numbers. Lines count from 0.
class TableLayout {
 public:
  // The text must outlive it.
  explicit TableLayout(std::string_view text);

  char separator() const { return separator_; }
  size_t width() const { return is_numeric_.size(); }
  bool is_numeric(size_t column) const { return is_numeric_[column]; }
  // The rows with a word for each column: names and perhaps units.
  const std::vector<Cells>& headers() const { return headers_; }
  const std::vector<size_t>& data_lines() const { return data_lines_; }
  Cells cells(size_t line) const;

 private:
  void find_columns(const std::vector<size_t>& probes);
  void find_header(const std::vector<size_t>& filled);
  bool is_header(const Cells& row) const;
  bool has_number(const Cells& row) const;
  bool is_gap(const Cells& row) const;

  std::vector<std::string_view> lines_;
  char separator_ = ',';
  Cells typical_;
  std::vector<Cells> headers_;
  std::vector<bool> is_numeric_;
  std::vector<size_t> data_lines_;
};

// As a date, a time or a row's number does.
inline bool starts_with_digit(const std::string& cell) { return cell.find_first_of("0123456789") == 0; }

}  // namespace treadle::cli
