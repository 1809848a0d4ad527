#include <cmath>

#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

// Between [batch, steps, heads * size] and [batch, heads, steps, size].
Value* split_heads(Builder& b, Value* x, int64_t heads) {
  return transpose(b, split_axis(b, x, 2, {b.integer(heads), b.integer(-1)}), {0, 2, 1, 3});
}
Value* merge_heads(Builder& b, Value* x) { return merge_axes(b, transpose(b, x, {0, 2, 1, 3}), 2); }

// Repeats each key or value head for the query heads that share it.
Value* shared_heads(Builder& b, Value* x, Value* query) {
  if (x->type.dim(1) == query->type.dim(1)) return x;
  Value* repeats = div(b, axis_size(b, query, 1), axis_size(b, x, 1));
  return merge_axes(b, expand(b, unsqueeze(b, x, {2}), int_vector(b, {repeats, b.ints({1, 1})})), 1);
}

Value* after_past(Builder& b, Value* past, Value* x) { return past ? concat(b, {past, x}, 2) : x; }

// [batch, heads, queries, keys]. A scale of 0 stands for the default.
Value* scaled_scores(Builder& b, Value* query, Value* key, double scale) {
  Value* factor =
      scale != 0 ? b.scalar(DType::f32, scale) : b.op("Rsqrt", {cast(b, axis_size(b, query, 3), DType::f32)});
  return b.op("MatMul", {mul(b, query, cast(b, factor, query->dtype())),
                         transpose(b, shared_heads(b, key, query), {0, 1, 3, 2})});
}

Value* penalized(Builder& b, Value* scores, Value* allowed, double penalty) {
  return add(b, scores, where(b, allowed, scalar_like(b, scores, 0), scalar_like(b, scores, penalty)));
}

// A query sees all of the past, and the new keys up to its own position.
Value* causal_mask(Builder& b, Value* scores, Value* past) {
  Value* last = iota(b, axis_size(b, scores, 2));
  if (past) last = add(b, last, axis_size(b, past, 2));
  return b.op("LessOrEqual", {iota(b, axis_size(b, scores, 3)), unsqueeze(b, last, {1})});
}

Value* length_mask(Builder& b, Value* scores, Value* lengths) {
  return less(b, iota(b, axis_size(b, scores, 3)), along_axis(b, cast(b, lengths, DType::i64), scores, 0));
}

// The mask is bool or additive, and hides the keys past its end.
Value* with_mask(Builder& b, Value* scores, Value* mask) {
  const bool is_bool = mask->dtype() == DType::boolean;
  if (!is_bool) mask = cast(b, mask, scores->dtype());
  if (!(mask->type.dim(-1) == scores->type.dim(-1))) {
    Value* missing = sub(b, axis_size(b, scores, -1), axis_size(b, mask, -1));
    mask = pad_axes(b, mask, b.integer(0), missing, b.ints({-1}), scalar_like(b, mask, is_bool ? 0 : -HUGE_VAL));
  }
  return is_bool ? penalized(b, scores, mask, -HUGE_VAL) : add(b, scores, mask);
}

Values attention(Builder& b, SourceNode& n) {
  const bool is_merged = n.in(0)->rank() == 3;
  const auto heads = [&](int input, std::string_view count) {
    return is_merged ? split_heads(b, n.in(input), n.integer(count)) : n.in(input);
  };
  Value *query = heads(0, "q_num_heads"), *key = after_past(b, n.optional(4), heads(1, "kv_num_heads"));
  Value* value = after_past(b, n.optional(5), heads(2, "kv_num_heads"));

  Value* raw = scaled_scores(b, query, key, n.real("scale", 0));
  const double cap = n.real("softcap", 0);
  Value* capped = cap > 0 ? b.op("ScaledTanh", {raw}, {{"alpha", cap}, {"beta", 1 / cap}}) : raw;
  Value* masked = n.optional(3) ? with_mask(b, capped, n.in(3)) : capped;
  if (n.flag("is_causal")) masked = penalized(b, masked, causal_mask(b, raw, n.optional(4)), -HUGE_VAL);
  if (n.optional(6)) masked = penalized(b, masked, length_mask(b, raw, n.in(6)), -HUGE_VAL);
  Value* weights = softmax(b, masked, -1);

  Value* y = b.op("MatMul", {weights, cast(b, shared_heads(b, value, query), weights->dtype())});
  const Values stages{raw, capped, masked, weights};
  const int64_t stage = n.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage < std::ssize(stages), "qk_matmul_output_mode is {}, but must be from 0 to 3", stage);
  return {is_merged ? merge_heads(b, y) : y, key, value, stages[stage]};
}

// ONNX Runtime's attention ops, on queries, keys and values whose heads are split.
struct PaddedAttention {
  Value *query, *key, *value;
  Value *mask, *bias, *past;
};

Value* attend(Builder& b, const SourceNode& n, const PaddedAttention& in) {
  Value* scores = scaled_scores(b, in.query, in.key, n.real("scale", 0));
  if (in.bias) scores = add(b, scores, in.bias);
  if (Value* mask = in.mask) {
    require(mask->rank() <= 3, "a mask of rank {} is not supported", mask->rank());
    // A vector holds a length for each row; its longer forms fail to reshape.
    Value* allowed = mask->rank() == 1 ? length_mask(b, scores, reshape(b, mask, axis_sizes(b, scores, 0, 1)))
                                       : less(b, scalar_like(b, mask, 0),
                                              unsqueeze(b, mask, mask->rank() == 2 ? Ints{1, 2} : Ints{1}));
    scores = penalized(b, scores, allowed, n.real("mask_filter_value", -10000));
  }
  if (n.flag("unidirectional")) scores = penalized(b, scores, causal_mask(b, scores, in.past), -HUGE_VAL);
  return merge_heads(b, b.op("MatMul", {softmax(b, scores, -1), in.value}));
}

Values projected_attention(Builder& b, SourceNode& n) {
  require(!n.flag("do_rotary") && !n.flag("past_present_share_buffer"),
          "do_rotary and past_present_share_buffer are not supported");
  Value* projected = b.op("MatMul", {n.in(0), n.in(1)});
  if (n.optional(2)) projected = add(b, projected, n.in(2));
  Values parts = n.has("qkv_hidden_sizes") ? split(b, projected, 2, b.ints(n.ints("qkv_hidden_sizes")), 3)
                                           : split_evenly(b, projected, 2, 3);
  const auto past = [&](int64_t part) {
    return n.optional(4) && part > 0 ? element(b, n.in(4), 0, part - 1) : nullptr;
  };
  for (int part = 0; part < 3; ++part)
    parts[part] = after_past(b, past(part), split_heads(b, parts[part], n.integer("num_heads")));
  return {attend(b, n, {parts[0], parts[1], parts[2], n.optional(3), n.optional(5), past(1)}),
          n.wants(1) ? stack(b, {parts[1], parts[2]}, 0) : nullptr};
}

Values multi_head_attention(Builder& b, SourceNode& n) {
  require(n.optional(2) && !n.optional(8) && !n.optional(9), "packed inputs and shared past buffers are not supported");
  Values parts;
  Value* start = b.integer(0);
  for (int input = 0; input < 3; ++input) {
    Value* x = n.in(input);
    if (x->rank() == 3) {
      Value* end = add(b, start, axis_size(b, x, 2));
      if (n.optional(3)) x = add(b, x, slice_between(b, n.in(3), 0, start, end));
      x = split_heads(b, x, n.integer("num_heads"));
      start = end;
    }
    parts.push_back(after_past(b, input > 0 ? n.optional(5 + input) : nullptr, x));
  }
  return {attend(b, n, {parts[0], parts[1], parts[2], n.optional(4), n.optional(5), n.optional(6)}), parts[1],
          parts[2]};
}

Values rotary_embedding(Builder& b, SourceNode& n) {
  const bool is_merged = n.in(0)->rank() == 3, interleaved = n.flag("interleaved");
  Value* x = is_merged ? split_heads(b, n.in(0), n.integer("num_heads")) : n.in(0);
  const auto table = [&](int input) {
    return unsqueeze(b, n.optional(3) ? gather(b, n.in(input), n.in(3), 0) : n.in(input), {1});
  };
  Value *cosine = table(1), *sine = table(2), *two = b.integer(2), *rest = b.integer(-1);
  const int64_t width = n.integer("rotary_embedding_dim", 0), pair_axis = interleaved ? -1 : -2;

  Value* pairs = split_axis(b, slice(b, x, 3, 0, width > 0 ? width : kOpenEnd), 3,
                            interleaved ? Values{rest, two} : Values{two, rest});
  Value *real = element(b, pairs, pair_axis, 0), *imaginary = element(b, pairs, pair_axis, 1);
  const Values turned{sub(b, mul(b, cosine, real), mul(b, sine, imaginary)),
                      add(b, mul(b, sine, real), mul(b, cosine, imaginary))};
  Value* y = merge_axes(b, stack(b, turned, pair_axis), 3);
  if (width > 0) y = concat(b, {y, slice(b, x, 3, width, kOpenEnd)}, 3);
  return {is_merged ? merge_heads(b, y) : y};
}

constexpr OpEntry kEntries[] = {
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
    {"com.microsoft.Attention", projected_attention,
     "Masks as lengths, or of rank 2 or 3; no rotation or shared past buffer"},
    {"com.microsoft.MultiHeadAttention", multi_head_attention,
     "The same masks; no packed inputs or shared past buffer"},
};
const OpFamily kFamily("Attention", kEntries);

}  // namespace
}  // namespace treadle::core::onnx
