#include "cuda/ops/walk.h"

#include <algorithm>

namespace treadle::core::cuda {

static_assert(kMaxAxes == kMaxRank);

uint32_t checked_count(const Shape& shape) {
  const int64_t count = shape.count();
  require(count <= kMaxDimension, "a tensor on the GPU may have {} elements, but {} has {}; use a smaller batch",
          kMaxDimension, shape, count);
  return static_cast<uint32_t>(count);
}

Strided strided(const View& view, const Shape& strides, int64_t offset) {
  checked_count(view.shape);
  Strided tensor{view.as<char>(), static_cast<int32_t>(offset)};
  std::ranges::transform(strides, tensor.strides, [](int64_t stride) { return static_cast<int32_t>(stride); });
  return tensor;
}

Walk make_walk(const Shape& sizes, std::span<Strided> tensors) {
  Walk walk{checked_count(sizes)};
  int64_t merged[kMaxAxes] = {1};
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    if (sizes[axis] == 1) continue;
    const bool continues = walk.rank > 0 && std::ranges::all_of(tensors, [&](const Strided& tensor) {
                             return tensor.strides[walk.rank - 1] == tensor.strides[axis] * sizes[axis];
                           });
    if (!continues) merged[walk.rank++] = 1;
    merged[walk.rank - 1] *= sizes[axis];
    for (Strided& tensor : tensors) tensor.strides[walk.rank - 1] = tensor.strides[axis];
  }
  walk.rank = std::max(walk.rank, 1);
  for (int axis = 0; axis < walk.rank; ++axis) walk.sizes[axis] = Divisor(merged[axis]);
  return walk;
}

int pack_width(const Walk& walk, const Strided& tensor, int most) {
  if (inner_stride(walk, tensor) != 1) return 1;
  int64_t multiples = tensor.offset | int64_t{walk.sizes[walk.rank - 1].value};
  for (int axis = 0; axis + 1 < walk.rank; ++axis) multiples |= tensor.strides[axis];
  return common_power(multiples, most);
}

void pack_walk(Walk& walk, std::span<Strided> tensors, int width) {
  Divisor& inner = walk.sizes[walk.rank - 1];
  inner = Divisor(inner.value / width);
  walk.count /= width;
  for (Strided& tensor : tensors) tensor.strides[walk.rank - 1] *= width;
}

}  // namespace treadle::core::cuda
