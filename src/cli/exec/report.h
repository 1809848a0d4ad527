#pragma once

#include "cli/exec/flags.h"
#include "runtime/engine.h"

// trtexec's lines and JSON files.
namespace treadle::core::cli {

// `level` is I, W, E or V.
void log_line(char level, std::string_view text);

// Milliseconds since timing began.
struct CallTimes {
  double start, inputs_ready, enqueued, computed, end;
};

void report_times(const ExecFlags& flags, const std::vector<CallTimes>& calls);
void report_outputs(const ExecFlags& flags, const Words& names, std::span<const View> outputs);
// Each of `runs` has the same kernels.
void report_profile(const ExecFlags& flags, const std::vector<std::vector<KernelTime>>& runs);
void report_layers(const ExecFlags& flags, const Engine& engine);

std::string dimensions_of(const Shape& shape);  // "26x1x37"

}  // namespace treadle::core::cli
