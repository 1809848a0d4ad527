#include "vision/alphabet.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text_file.h"

namespace treadle::core::vision {
namespace {

bool is_one_character(const std::string& symbol) {
  return std::count_if(symbol.begin(), symbol.end(), [](char byte) { return (byte & 0xc0) != 0x80; }) == 1;
}

}  // namespace

AlphabetFile::AlphabetFile(std::string name, std::string_view text) : name_(std::move(name)) {
  int number = 0, first_empty = 0;
  for (const std::string_view line : split_lines(text)) {
    ++number;
    // One space or tab alone is a symbol; more of them are an empty line.
    std::string symbol(line.size() == 1 ? line : trimmed(line));
    if (symbol.empty()) {
      if (first_empty == 0) first_empty = number;
      continue;
    }
    lines_.push_back(std::move(symbol));
    first_empty_line_ = first_empty;
  }
}

bool AlphabetFile::starts_with_title() const {
  return lines_.size() > 2 && !is_one_character(lines_[0]) &&
         std::all_of(lines_.begin() + 1, lines_.end(), is_one_character);
}

bool AlphabetFile::suits(int64_t classes) const {
  const int64_t missing = classes - 1 - std::ssize(lines_);
  return !lines_.empty() && (missing == 0 || missing == 1 || (missing == -1 && starts_with_title()));
}

std::vector<std::string> AlphabetFile::symbols(int64_t classes) const {
  require(suits(classes),
          "{}: expected {} symbols, one a line, for a model with {} classes (one is the blank, and is not listed), "
          "found {}",
          name_, classes - 1, classes, lines_.size());
  const int64_t missing = classes - 1 - std::ssize(lines_);
  if (missing == -1) return {lines_.begin() + 1, lines_.end()};
  // Tokens such as <unk> are symbols; a word there may be a title above a file that is one symbol short.
  require(!starts_with_title() || lines_[0].starts_with('<') || lines_[0].starts_with('['),
          "{}: expected one symbol on line 1, found '{}'; remove it if it is a title", name_, lines_[0]);
  std::vector<std::string> symbols = lines_;
  if (missing == 0) return symbols;
  require(first_empty_line_ == 0,
          "{}: expected {} symbols, found {} and an empty line {}; put a space on that line if it is the space symbol, "
          "and otherwise remove it",
          name_, classes - 1, lines_.size(), first_empty_line_);
  // PaddleOCR's English alphabet ends in a space and still gets another; a space anywhere else is suspect.
  if (std::find(symbols.begin(), symbols.end(), " ") < symbols.end() - 1)
    notice(fmt::format("{} is one symbol short, so a final space is added, though it already lists one", name_));
  symbols.emplace_back(" ");
  return symbols;
}

}  // namespace treadle::core::vision
