#pragma once

#include "cli/json.h"
#include "treadle/engine.h"

namespace treadle::cli {

// Each kernel's least time over a few runs, which sheds interruptions. The slowest comes first.
std::vector<KernelTime> profile(Context& context, std::span<const Tensor> inputs);

// The kernels, then their totals by op.
void print_profile(const std::vector<KernelTime>& kernels);
void add_profile(Json& report, const std::vector<KernelTime>& kernels);

}  // namespace treadle::cli
