#pragma once

#include <span>

#include "cuda/device/tma.cuh"

namespace treadle::core::cuda {

struct MappedAxis {
  int64_t size, stride;  // in elements
};

// For boxes of `rows` rows of 128 swizzled bytes. The first axis is dense, and the second counts rows. The data and the
// other strides must be multiples of 16 bytes; an axis with a stride of 0 has only its first element.
TensorMap make_tensor_map(const void* data, int element_bytes, std::span<const MappedAxis> axes, int rows);

}  // namespace treadle::core::cuda
