#pragma once

#include <string>
#include <string_view>
#include <vector>

// Lines and cells of separated values.
namespace treadle::cli {

using Cells = std::vector<std::string>;

// The separator that most of these lines hold; a space if there is none.
char find_separator(const std::vector<std::string_view>& lines);
// Unquoted and trimmed. A run of spaces is one separator.
Cells split_cells(std::string_view line, char separator);

// Both are quoted where a reader needs it, and safe from being taken for a formula by a spreadsheet.
std::string csv_cell(std::string_view text);
// Tabs and line breaks become spaces, so that `cut` and `awk` also see one field.
std::string tsv_cell(std::string text);

}  // namespace treadle::cli
