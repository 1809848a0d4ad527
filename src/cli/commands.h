#pragma once

#include "cli/arguments.h"
#include "vision/text_reader.h"

// Each returns the exit status, or throws.
namespace treadle::core::cli {

struct BenchArguments {
  double seconds = 3;
  bool profile = false, json = false;
};

struct OcrArguments {
  std::vector<std::string> pictures;
  std::string alphabet;
  vision::ReaderOptions reader;
};

int build(const ModelArguments& arguments, const std::string& engine_path);
int run(const ModelArguments& arguments, const std::string& save_folder);
int bench(const ModelArguments& arguments, const BenchArguments& bench);
int inspect(const ModelArguments& arguments, bool json);
int ocr(const ModelArguments& arguments, const OcrArguments& ocr);

inline void print_error(std::string_view message) { fmt::print(stderr, "error: {}\n", message); }

}  // namespace treadle::core::cli
