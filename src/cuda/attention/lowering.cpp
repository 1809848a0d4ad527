#include "cuda/attention/lowering.h"

#include "cuda/attention/args.cuh"
#include "cuda/registry.h"
#include "lower/attention.h"
#include "lower/caches.h"
#include "lower/rewrite.h"
#include "ops/compose.h"

namespace treadle::core::cuda {
namespace {

using lower::FusedAttention;
using enum Attention::Input;

constexpr int64_t kLargestHead = 256;

int64_t head_size(const Value* x) { return x->dims()[3].value(); }

// Zeros add nothing to a score, and the outputs that they give are dropped.
void pad_heads(Node& node) {
  if (!node.is(op::Attention)) return;
  const int64_t size = head_size(node.output());
  if (size % kHeadChunk == 0 && head_size(node.input(kQuery)) % kHeadChunk == 0) return;
  Builder b(node);
  Values inputs = node.inputs();
  for (const int input : {kQuery, kKey, kValue}) {
    const int64_t own = input == kValue ? size : head_size(node.input(kQuery));
    inputs[input] = b.op(op::Pad, {inputs[input], b.ints({0, 0, 0, 0, 0, 0, 0, round_up(own, kHeadChunk) - own})});
  }
  lower::replace_node(node, slice(b, b.copy(node, inputs).output(), 3, 0, size));
}

// The stream chose the caches' type before the precision of this node was known.
void match_caches(Node& node) {
  const Value* cache = node.is(FusedAttention::kOp) ? node.input(FusedAttention::kKeyCache) : nullptr;
  if (!cache) return;
  Builder b(node);
  for (const int input : {kQuery, kKey, kValue}) node.set_input(input, cast(b, node.input(input), cache->dtype()));
}

const LoweringRegistration kMatchCaches(LoweringPhase::narrowed,
                                        [](Graph& graph, Target&) { lower::rewrite_nodes(graph, match_caches); });

}  // namespace

bool keeps_attention(const Node& node, const Graph& model) {
  if (!lower::can_fuse_attention(node)) return false;
  if (node.is(op::Rotary)) return true;
  // A recurrent decoder's attention has one head, and gains more from the loop's one kernel, which takes MatMuls.
  if (&node.graph() != &model && node.output()->dims()[1] == 1) return false;
  return head_size(node.input(kQuery)) <= kLargestHead && head_size(node.output()) <= kLargestHead;
}

void cache_in_loops(Graph& graph, DType dtype) {
  lower::cache_in_loops(graph, {dtype, false, kHeadChunk, kLargestHead});
}

void fuse_attention(Graph& graph) {
  lower::rewrite_nodes(graph, pad_heads);
  lower::fuse_attention(graph, kHeadChunk);
}

}  // namespace treadle::core::cuda
