#pragma once

#include <span>

#include "base/tensor.h"
#include "cuda/ops/walk.cuh"
#include "cuda/stream.h"

namespace treadle::core::cuda {

// Kernels index with 32 bits: this throws if the tensor has more elements than that allows.
uint32_t checked_count(const Shape& shape);

Strided strided(const View& view, const Shape& strides, int64_t offset = 0);
// A tensor that broadcasts to `rank` axes.
inline Strided broadcast(const View& view, int rank) { return strided(view, view.shape.broadcast_strides(rank)); }

// The walk over `sizes` with the fewest axes. The tensors' strides, given for `sizes`, are rewritten for it.
Walk make_walk(const Shape& sizes, std::span<Strided> tensors);
inline Walk make_walk(const Shape& sizes, Strided& tensor) { return make_walk(sizes, {&tensor, 1}); }

inline int32_t inner_stride(const Walk& walk, const Strided& tensor) { return tensor.strides[walk.rank - 1]; }
// The greatest power of two up to `most` that divides `number`.
inline int common_power(int64_t number, int most) { return static_cast<int>((number | most) & -(number | most)); }
// How many neighbours along the last axis, a power of two up to `most`, can be moved as one aligned pack.
int pack_width(const Walk& walk, const Strided& tensor, int most);
// Makes each position stand for `width` neighbours along the last axis.
void pack_walk(Walk& walk, std::span<Strided> tensors, int width);

inline constexpr int kPackBytes = 16;

inline Launch thread_each(int64_t count) { return {.grid = {divide_up(count, kWalkThreads)}, .threads = kWalkThreads}; }

}  // namespace treadle::core::cuda
