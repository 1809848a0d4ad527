#pragma once

#include "lower/strided_view.h"
#include "ops/attention.h"

namespace treadle::core::lower {

// Attention on strided views, whose output has its first three axes in any order. Inputs 0 to 5 are as in Attention,
// but the first five are the views' bases.
struct FusedAttention {
  static constexpr OpHandle kOp{"FusedAttention"};
  enum Input : uint8_t {
    kLayout = Attention::kLengths + 1,
    kLayoutChecks,
    // These are optional. With them the keys and values are only the new ones, which the kernel first writes into the
    // caches after the cached ones. Nothing else reads the caches, and writing twice does no harm.
    kKeyCache,    // [B, G, capacity, D] or, with the attribute "time_major", [capacity, B, G, D]
    kValueCache,  // likewise
    kCached,      // int64 [1]: how many keys they hold
    kCachedSize,  // the same as a size input; only a bias or a mask needs it
  };

  // At run time. The last strides of the query, the key, the value and the output are 1.
  struct Operands {
    StridedOperand query, key, value, bias, mask, output, key_cache, value_cache;
    const int64_t *lengths = nullptr, *cached = nullptr;  // data: not valid in Kernel::bind
  };

  static Operands operands(const core::Operands& call);
  // For a kernel on the host, in Kernel::run: fills the caches if there are any, and gives them as the key and the
  // value. With caches, the number of keys may therefore be up to key_cache.sizes[2].
  static Operands operands_on_host(const core::Operands& call);
  static Dim size(const Node& node, int operand, int axis) { return Layout::size(node, kLayout, operand, axis); }
};

// FusedAttention before lowering, with plain operands and no layout.
struct CachedAttention {
  static constexpr OpHandle kOp{"CachedAttention"};

  static Node& add(Builder& b, const Attention& attention, const Values& inputs, bool is_time_major);
};

// Rotary of rank 4 whose input is a strided view, with a last stride of 1. The output is dense.
struct FusedRotary {
  static constexpr OpHandle kOp{"FusedRotary"};
  enum Input : uint8_t { kX, kCos, kSin, kLayout, kLayoutChecks };

  static StridedOperand x(const Operands& call) { return StridedOperand::of(call, kLayout, kX); }
};

// Whether the node is an Attention or a Rotary that fuse_attention() can take: float32 or narrower, with operands of
// rank 4 and head sizes that are constants.
bool can_fuse_attention(const Node& node);

// After fuse_gemms(). Makes the ops above from all that decompose() has left, and gives their projections of one
// tensor one GEMM. Rows of queries, keys and values start at a multiple of `alignment` elements, if their size is one.
void fuse_attention(Graph& graph, int64_t alignment);

}  // namespace treadle::core::lower
