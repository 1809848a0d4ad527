#include "cuda/tensor_map.h"

#include <algorithm>
#include <bit>

#include "cuda/driver.h"

namespace treadle::core::cuda {

TensorMap make_tensor_map(const void* data, int element_bytes, std::span<const MappedAxis> axes, int rows) {
  constexpr int kMostAxes = 4, kRowBytes = 128;
  cuuint64_t sizes[kMostAxes], strides[kMostAxes];
  for (size_t i = 0; i < axes.size(); ++i) {
    sizes[i] = axes[i].stride == 0 ? 1 : std::max<int64_t>(axes[i].size, 1);
    strides[i] = axes[i].stride == 0 ? kRowBytes : axes[i].stride * element_bytes;
  }
  const cuuint32_t box[kMostAxes] = {static_cast<cuuint32_t>(kRowBytes / element_bytes), static_cast<cuuint32_t>(rows),
                                     1, 1};
  const cuuint32_t steps[kMostAxes] = {1, 1, 1, 1};
  const CUtensorMapDataType type = element_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                   : element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                        : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  CUtensorMap map;
  check(driver().cuTensorMapEncodeTiled(&map, type, axes.size(), const_cast<void*>(data), sizes, strides + 1, box,
                                        steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a tensor for TMA");
  return std::bit_cast<TensorMap>(map);
}

}  // namespace treadle::core::cuda
