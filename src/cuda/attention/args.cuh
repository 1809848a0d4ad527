#pragma once

#include "cuda/device/quantize.cuh"
#include "cuda/device/tma.cuh"

// What the host and the attention kernels share.
namespace treadle::core::cuda {

inline constexpr int kHeadChunk = 8;  // head sizes are multiples of this, and rows are aligned to it
inline constexpr int kDecodeThreads = 256;
inline constexpr int kPanelColumns = 64;  // of a tile that TMA loads
inline constexpr int kKeySlots = 5;       // in the ring of key and value tiles

// [batch, heads, rows, columns], with strides in elements.
struct HeadTensor {
  void* data = nullptr;
  int64_t strides[4] = {};

  template <class Element>
  constexpr Element* row(int64_t batch, int64_t head, int64_t index) const {
    return static_cast<Element*>(data) + batch * strides[0] + head * strides[1] + index * strides[2];
  }
};

struct AttentionArgs {
  TensorMap maps[3] = {};        // of the query, the key and the value, for wgmma.cuh
  HeadTensor query, key, value;  // the last two are the caches, if there are any
  HeadTensor new_key, new_value;
  HeadTensor bias, mask, output;
  const int64_t *lengths = nullptr, *cached = nullptr;
  int queries = 0, keys = 0;  // not counting cached keys
  Divisor query_tiles, heads, heads_per_group;
  float scale = 1, softcap = 0;
  int window = 0;
  ByteScale levels;  // of an output of bytes

  // For decode.cuh. A split leaves its maximum, its sum and its unnormalised output in `partials`.
  int keys_per_split = 0;
  float* partials = nullptr;
  uint32_t* arrivals = nullptr;
};

}  // namespace treadle::core::cuda
