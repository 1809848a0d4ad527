#pragma once

#include "cli/exec/timing.h"

// trtexec's lines and JSON files.
namespace treadle::cli {

// `level` is I, W, E or V.
void log_line(char level, std::string_view text);

void report_times(const ExecFlags& flags, const std::vector<CallTimes>& calls);
void report_outputs(const ExecFlags& flags, const Words& names, std::span<const Tensor> outputs);
// Each of `runs` has the same kernels.
void report_profile(const ExecFlags& flags, const std::vector<std::vector<KernelTime>>& runs);
void report_layers(const ExecFlags& flags, const Engine& engine);

std::string dimensions_of(const Shape& shape);  // "26x1x37"

}  // namespace treadle::cli
