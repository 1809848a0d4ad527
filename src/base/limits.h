#pragma once

#include <cstdint>

// Every limit here is documented in docs/reference/limits.md.
namespace treadle::core {

inline constexpr int kMaxRank = 12;
inline constexpr int64_t kMaxDimension = 0x7fffffff;
inline constexpr int64_t kMaxTensorBytes = int64_t{16} << 30;
inline constexpr int kMaxRegionDepth = 32;
// Finding the shapes of carried values takes up to four rounds per loop, which multiply when loops nest.
inline constexpr int kMaxLoopDepth = 6;
inline constexpr int64_t kMaxListLength = int64_t{1} << 24;
// Folding may produce this many bytes, or four times its operands' (int8 weights to float32) if that is more.
inline constexpr int64_t kMaxFoldedBytes = 1 << 20;

}  // namespace treadle::core
