#pragma once

#include "cpu/attention.h"
#include "cpu/thread_pool.h"
#include "lower/attention.h"

namespace treadle::core::cpu {

// The keys and values of an attention in bfloat16, rounded once for all the queries of a call.
class RoundedHeads {
 public:
  using Operands = lower::FusedAttention::Operands;

  // For as many keys as the operands can come to hold.
  RoundedHeads(const NarrowKernel& kernel, const Operands& all);

  int64_t floats() const { return heads_ * head_bytes() / 4; }
  // Keys past a row's length become zeros, so that what pads it reaches no output.
  void fill(const Operands& all, const Routines& routines, ThreadPool& pool, float* memory) const;
  RoundedHead head(float* memory, int64_t index) const;

 private:
  int64_t head_bytes() const { return keys_ * key_bytes_ + round_up(width_, kAccumulatorRows) * value_bytes_; }
  void fill_block(const Operands& all, const Routines& routines, const RoundedHead& to, int64_t index,
                  int64_t first) const;

  const NarrowKernel* kernel_;
  int64_t heads_, keys_, width_, key_bytes_, value_bytes_;
};

// The microkernel that attention can use with these routines, if there is one.
const NarrowKernel* attention_microkernel(const Routines& routines);

}  // namespace treadle::core::cpu
