#pragma once

#include <string>

#include "base/tensor.h"

namespace treadle::core {

// NumPy's .npy files, in either byte order and either axis order. Errors name the path.
Tensor read_npy(const std::string& path);
// NumPy has no bfloat16, so that is written as float32.
void write_npy(const std::string& path, const View& tensor);

}  // namespace treadle::core
