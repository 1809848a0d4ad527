#pragma once

#include "cli/exec/flags.h"

namespace treadle::cli {

// Milliseconds since timing began.
struct CallTimes {
  double start, inputs_ready, enqueued, computed, end;
};

// The calls of every stream, in order of their start. `outputs` are what the inputs give; both are on the host.
std::vector<CallTimes> time_streams(const ExecFlags& flags, const Engine& engine, std::span<const Tensor> inputs,
                                    std::span<const Tensor> outputs);

}  // namespace treadle::cli
