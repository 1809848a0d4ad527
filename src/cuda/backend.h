#pragma once

#include "cuda/gpu.h"
#include "runtime/backend.h"

namespace treadle::core::cuda {

// For a GPU that is not present, an Engine lowers its model and compiles every kernel, but has no Context.
std::unique_ptr<Backend> make_backend(const Gpu& gpu, const BackendOptions& options = {});

}  // namespace treadle::core::cuda
