#pragma once

#include "passes/rewrite.h"

namespace treadle::core::passes {

bool recognise_attention(Site& at);
bool absorb_attention_scale(Site& at);
bool cancel_swaps_around_view(Site& at);
bool share_key_heads(Site& at);
bool simplify_attention_mask(Site& at);
bool simplify_attention_bias(Site& at);
bool recognise_rotary(Site& at);

inline Rewrites attention_rewrites() {
  return {{"recognise_attention", recognise_attention},
          {"absorb_attention_scale", absorb_attention_scale},
          {"cancel_swaps_around_view", cancel_swaps_around_view},
          {"share_key_heads", share_key_heads},
          {"simplify_attention_mask", simplify_attention_mask},
          {"simplify_attention_bias", simplify_attention_bias},
          {"recognise_rotary", recognise_rotary}};
}

// Adds a remark for each MatMul by a softmax's result that did not become Attention.
void explain_attention(const Graph& graph, Remarks& remarks);

}  // namespace treadle::core::passes
