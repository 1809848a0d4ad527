#pragma once

#include <chrono>
#include <filesystem>

#include "common.h"
#include "treadle/parameters.h"

namespace treadle::triton {

// What a model's config.pbtxt says.
struct Config {
  explicit Config(api::Model* model);

  // Gives Triton the ports and the scheduler that the file leaves out.
  void complete(api::Model* model, const Engine& engine) const;

  std::filesystem::path file, second_file;  // the latter runs on each box of the first, if it is given
  Parameters parameters;
  bool prefers_gpu = false;  // as its first group of instances does
  bool is_streamed = false;
  std::map<std::string, std::string> ties;
  std::chrono::microseconds max_idle = std::chrono::minutes(1);  // of a sequence
  uint64_t max_request_bytes = 64 << 20;
  size_t max_requests = 64;  // in one call
};

}  // namespace treadle::triton
