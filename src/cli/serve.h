#pragma once

#include "cli/arguments.h"

namespace treadle::cli {

struct ServeArguments {
  Words more_models;  // after the first
  std::string server, repository;
  int http_port = 8000, grpc_port = 8001, metrics_port = 8002;
  int instances = 1;
  bool stream = false;
  Words plugins;
};

// Lays out a model repository, and runs Triton on it until either is told to stop. Returns the exit status.
int serve(const ModelArguments& arguments, const ServeArguments& serve);

}  // namespace treadle::cli
