#pragma once

#include "runtime/backend.h"

namespace treadle::core::cpu {

std::unique_ptr<Backend> make_backend(const BackendOptions& options);

}  // namespace treadle::core::cpu
