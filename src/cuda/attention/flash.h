#pragma once

#include "cuda/attention/args.cuh"
#include "cuda/mma_traits.h"
#include "cuda/stream.h"
#include "cuda/target.h"
#include "lower/attention.h"

namespace treadle::core::cuda {

inline HeadTensor head_tensor(const lower::StridedOperand& operand) {
  const auto& strides = operand.strides;
  return {operand.data, {strides[0], strides[1], strides[2], strides[3]}};
}

// What is known of an attention when the model is loaded.
struct AttentionForm {
  Source source;  // with the definitions of problem.cuh
  Operand operand;
  int head, value_head;
  bool adjusts_by_query;  // with a bias or a mask that differs between queries
};

// The kernels that take tiles of queries: wgmma.cuh where it applies, and otherwise warp.cuh.
class FlashAttention {
 public:
  FlashAttention(const AttentionForm& form, Target& target);

  void launch(CudaStream& stream, AttentionArgs& args, const lower::FusedAttention::Operands& operands) const;
  std::string describe(const lower::FusedAttention::Operands& operands) const;

 private:
  struct Variant {
    int queries, keys, shared_bytes;  // of a block, which has a warp for every 16 queries
    const Function* function;
  };

  void add_wgmma(const AttentionForm& form, int warpgroups, Target& target);
  void add_warp(const AttentionForm& form, Target& target);
  const Variant& choose(const lower::FusedAttention::Operands& operands) const;

  const Gpu& gpu_;
  bool uses_wgmma_;
  std::vector<Variant> variants_;  // the fewest queries first
};

}  // namespace treadle::core::cuda
