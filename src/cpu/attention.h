#pragma once

#include "cpu/isa_table.h"
#include "cpu/narrow/microkernels.h"

// What the attention kernel hands to its vector loops.
namespace treadle::core::cpu {

// Keys are taken this many at a time, so that their scores stay in the first-level cache.
inline constexpr int64_t kKeyBlock = 96;

// An operand with an element for each query and key. A stride of 0 broadcasts.
template <class T>
struct ScoreOperand {
  const T* data = nullptr;  // null if it is absent
  int64_t query_stride = 0, key_stride = 0;

  const T* at(int64_t query, int64_t key) const { return data + query * query_stride + key * key_stride; }
};

// One head's keys in bfloat16, a row each, and its values, a column each. Strides count bytes.
struct RoundedHead {
  const NarrowKernel* kernel = nullptr;  // null to multiply in float32
  Rows<char> keys, values;
};

// Some queries of one head, at most Routines::panel of them.
struct QueryBlock {
  const Routines* routines;
  In queries, keys, values;
  RoundedHead rounded;
  Out y;
  int64_t count, depth, width;  // of queries, of a key, and of a value
  Range reach;                  // no other key or value is read
  float scale, softcap;
  ScoreOperand<float> bias;
  ScoreOperand<uint8_t> mask;
  // Query i sees the keys from i + band.begin up to i + band.end.
  Range band;
  // For each query, the softmax's denominator: 0 if it saw no key, and then its output is NaN.
  float* totals;
  float* scratch;

  static int64_t scratch_floats(int64_t panel, int64_t depth, int64_t width) {
    return panel * (2 * depth + width + 4 * kKeyBlock);
  }
};

// With a query in each lane, and for a few queries one at a time.
struct AttendInLanes {
  void (*run)(const QueryBlock& block);
};
struct AttendByRows {
  void (*run)(const QueryBlock& block);
};

}  // namespace treadle::core::cpu
