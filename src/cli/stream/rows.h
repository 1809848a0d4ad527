#pragma once

#include <optional>

#include "cli/common.h"

namespace treadle::cli {

struct Row {
  std::string id;
  std::vector<double> values;
};

// Reads CSV a line at a time. Having no later rows to look at, it knows the first row of data by its count of numbers.
class RowReader {
 public:
  // `columns` and `id_column`, which may be empty, go by header or by number from 1.
  RowReader(int64_t features, Words columns, std::string id_column);

  // Nothing for a title, a header, a comment or an empty line. Throws on a row that cannot be read.
  std::optional<Row> read(const std::string& line);
  // Throws if there were lines, but none was data.
  void finish() const;

 private:
  bool starts_data(const Words& cells);
  std::optional<size_t> find_column(const std::string& name, size_t count) const;
  double number(const Words& cells, size_t column);

  int64_t features_;
  Words wanted_;
  std::string id_name_, last_passed_;
  Words header_;
  char separator_ = ',', decimal_mark_ = 0;
  int lines_passed_ = 0;
  // Set by the first row of data.
  size_t width_ = 0;
  std::vector<size_t> columns_;
  std::optional<size_t> id_column_;
};

}  // namespace treadle::cli
