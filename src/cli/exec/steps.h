#pragma once

#include "cli/exec/flags.h"

namespace treadle::cli {

// Builds or loads it.
Engine make_engine(const ExecFlags& flags);
// From --loadInputs, or else random, at the sizes of --shapes or of the engine's profile.
std::vector<Tensor> make_inputs(const ExecFlags& flags, const Engine& engine);

}  // namespace treadle::cli
