#pragma once

#include <string_view>

#include "base/tensor.h"

namespace treadle::core {

// The contents of a .npy file.
Tensor parse_npy(std::string_view bytes);

}  // namespace treadle::core
