#pragma once

#include "cli/commands.h"

// The forms of `treadle run` that give a row of results for each step. Each returns the exit status, or throws.
namespace treadle::cli {

struct StreamArguments {
  bool is_stream = false;
  std::string id_column, state;
  int64_t window = 0;
};

int run_stream(const ModelArguments& arguments, const RunArguments& run, const StreamArguments& stream);
// On every run of `length` rows of one series.
int run_windows(const ModelArguments& arguments, const RunArguments& run, int64_t length);

}  // namespace treadle::cli
