#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace treadle::cli {

// While it lives, a terminal shows what the command is doing, once that has taken a moment. One at a time.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();
};

// Writes around the line of progress, if there is one.
void print(std::FILE* file, std::string_view text);
void print_error(std::string_view message);

}  // namespace treadle::cli
