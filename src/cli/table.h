#pragma once

#include "cli/common.h"

namespace treadle::cli {

inline constexpr size_t kMaxTableBytes = size_t{1} << 30;

// The numbers of a CSV file as float64 [rows, columns]. `columns` picks by header or by number from 1; without any,
// those that hold numbers are taken. Throws, naming the line, on anything that could be read in two ways.
Tensor read_table(const std::string& path, const std::vector<std::string>& columns);

// Quoted, and safe from being taken for a formula by a spreadsheet.
std::string csv_cell(std::string_view text);

}  // namespace treadle::cli
