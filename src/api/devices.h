#pragma once

#include "runtime/backend.h"

namespace treadle::core {

// `automatic` is cuda if that can be had, and otherwise cpu. Asking for cuda where it cannot be had throws the reason.
// The CUDA module exports: extern "C" Backend* treadle_make_cuda_backend(const BackendOptions&), which may throw.
std::unique_ptr<Backend> make_backend(Device device, const BackendOptions& options = {});

}  // namespace treadle::core
