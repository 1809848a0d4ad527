#pragma once

#include "runtime/backend.h"

namespace treadle::cpu {

std::unique_ptr<Backend> make_backend(const BackendOptions& options);

}  // namespace treadle::cpu
