#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace treadle::core::vision {

// UTF-8 text with one symbol a line, without the CTC blank. What some lines mean depends on the model's classes.
class AlphabetFile {
 public:
  // `name` is for messages.
  AlphabetFile(std::string name, std::string_view text);

  // Whether a model with this many classes, the blank among them, could be meant.
  bool suits(int64_t classes) const;
  // One symbol for each class but the blank. Throws if the file does not fit, or fits in two ways.
  std::vector<std::string> symbols(int64_t classes) const;

 private:
  bool starts_with_title() const;

  std::string name_;
  std::vector<std::string> lines_;  // those that are not empty
  int first_empty_line_ = 0;        // counted from 1; 0 if there is none before the last symbol
};

}  // namespace treadle::core::vision
