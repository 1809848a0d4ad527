#pragma once

#include <string>
#include <vector>

#include "treadle/tensor.h"

namespace treadle::cli {

inline constexpr size_t kMaxTableBytes = size_t{1} << 30;

struct Table {
  std::string path;
  Tensor values;              // float64 [rows, columns]
  std::vector<size_t> lines;  // by row, from 1
  bool has_header = false;
};

// The numbers of a CSV file. `columns` picks by header or by number from 1; without any, those that hold numbers are
// taken. Throws, naming the line, on anything that could be read in two ways.
Table read_table(const std::string& path, const std::vector<std::string>& columns);

}  // namespace treadle::cli
