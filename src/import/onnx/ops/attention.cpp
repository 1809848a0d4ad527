#include "ops/attention.h"

#include <cmath>

#include "import/onnx/ops/shared.h"

namespace treadle::core::onnx {
namespace {

// Between [batch, steps, heads * size] and [batch, heads, steps, size].
Value* split_heads(Builder& b, Value* x, int64_t heads) {
  return transpose(b, split_axis(b, x, 2, {b.integer(heads), b.integer(-1)}), {0, 2, 1, 3});
}
Value* merge_heads(Builder& b, Value* x) { return merge_axes(b, transpose(b, x, {0, 2, 1, 3}), 2); }

Value* after_past(Builder& b, Value* past, Value* x) { return past ? concat(b, {past, x}, 2) : x; }

// The operands of an Attention node, as they are gathered.
struct Operands {
  Operands(Builder& b, Value* query, Value* key, Value* value, double scale) : b(b), inputs{query, key, value} {
    inputs.resize(Attention::kLengths + 1);
    inputs[Attention::kValue] = cast(b, value, query->dtype());
    const Dim size = query->type.has_rank() ? query->type.dim(3) : Dim::symbol();
    if (scale != 0 || size.is_constant()) {
      attention.scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(size.value()));
    } else {
      Value* factor = b.op("Rsqrt", {cast(b, axis_size(b, query, 3), DType::f32)});
      inputs[Attention::kQuery] = mul(b, query, cast(b, factor, query->dtype()));
    }
  }

  Value* key_count() const { return axis_size(b, inputs[Attention::kKey], 2); }

  // A tensor of bools hides keys, and one of floats is added to the scores.
  void apply(Value* mask) {
    const bool is_bool = mask->dtype() == DType::boolean;
    mask = expand(b, is_bool ? mask : cast(b, mask, inputs[Attention::kQuery]->dtype()), b.ints({1, 1, 1, 1}));
    Value*& held = inputs[is_bool ? Attention::kMask : Attention::kBias];
    held = held ? b.op(is_bool ? op::And : op::Add, {held, mask}) : mask;
  }

  // A query sees all of the past, and the new keys up to its own position.
  void hide_future(Value* past) {
    Value* last = iota(b, axis_size(b, inputs[Attention::kQuery], 2));
    if (past) last = add(b, last, axis_size(b, past, 2));
    apply(b.op("LessOrEqual", {iota(b, key_count()), unsqueeze(b, last, {1})}));
  }

  Builder& b;
  Attention attention;
  Values inputs;
};

// A mask hides the keys past its end.
Value* padded_mask(Builder& b, Value* mask, const Operands& operands) {
  const Type& key = operands.inputs[Attention::kKey]->type;
  if (key.has_rank() && mask->type.dim(-1) == key.dim(2)) return mask;
  Value* missing = sub(b, operands.key_count(), axis_size(b, mask, -1));
  const bool is_bool = mask->dtype() == DType::boolean;
  if (!is_bool) mask = cast(b, mask, key.dtype);
  return pad_axes(b, mask, b.integer(0), missing, b.ints({-1}), scalar_like(b, mask, is_bool ? 0 : -HUGE_VAL));
}

Values attention(Builder& b, SourceNode& n) {
  const bool is_merged = n.in(0)->rank() == 3;
  const auto heads = [&](int input, std::string_view count) {
    return is_merged ? split_heads(b, n.in(input), n.integer(count)) : n.in(input);
  };
  Value *query = heads(0, "q_num_heads"), *key = after_past(b, n.optional(4), heads(1, "kv_num_heads"));
  Value* value = after_past(b, n.optional(5), heads(2, "kv_num_heads"));

  Operands operands(b, query, key, value, n.real("scale", 0));
  operands.attention.softcap = std::max(n.real("softcap", 0), 0.0);
  if (n.optional(3)) operands.apply(padded_mask(b, n.in(3), operands));
  if (n.flag("is_causal")) operands.hide_future(n.optional(4));
  if (n.optional(6)) operands.inputs[Attention::kLengths] = cast(b, n.in(6), DType::i64);

  Value* y = operands.attention.add(b, operands.inputs);
  Values outputs{is_merged ? merge_heads(b, y) : y, key, value, nullptr};
  const int64_t stage = n.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode is {}, but must be from 0 to 3", stage);
  if (n.wants(3)) {
    const auto [scaled, capped, masked, weights] = operands.attention.spell_out(b, operands.inputs);
    outputs[3] = Values{scaled, capped, masked, weights}[stage];
  }
  return outputs;
}

// ONNX Runtime's attention ops, on queries, keys and values whose heads are split.
struct PaddedAttention {
  Value *query, *key, *value;
  Value *mask, *bias, *past;
};

Value* attend(Builder& b, const SourceNode& n, const PaddedAttention& in) {
  Operands operands(b, in.query, in.key, in.value, n.real("scale", 0));
  if (in.bias) operands.apply(in.bias);
  const double penalty = n.real("mask_filter_value", -10000);
  if (Value* mask = in.mask) {
    require(mask->rank() <= 3, "a mask of rank {} is not supported", mask->rank());
    Value* allowed = nullptr;
    if (mask->rank() == 1) {
      // It holds a length for each row; its longer forms fail to reshape.
      Value* lengths = reshape(b, cast(b, mask, DType::i64), axis_sizes(b, in.query, 0, 1));
      allowed = less(b, iota(b, operands.key_count()), unsqueeze(b, lengths, {1, 2, 3}));
    } else {
      allowed = less(b, scalar_like(b, mask, 0), unsqueeze(b, mask, mask->rank() == 2 ? Ints{1, 2} : Ints{1}));
    }
    operands.apply(where(b, allowed, scalar_like(b, in.query, 0), scalar_like(b, in.query, penalty)));
  }
  if (n.flag("unidirectional")) operands.hide_future(in.past);
  return merge_heads(b, operands.attention.add(b, operands.inputs));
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
  // Both elements of a pair take the same angle.
  const auto table = [&](int input) {
    Value* angles = unsqueeze(b, n.optional(3) ? gather(b, n.in(input), n.in(3), 0) : n.in(input), {1});
    return merge_axes(b, stack(b, {angles, angles}, interleaved ? -1 : -2), 3);
  };
  const int64_t width = n.integer("rotary_embedding_dim", 0);
  Value* y =
      b.op(op::Rotary, {width > 0 ? slice(b, x, 3, 0, width) : x, table(1), table(2)}, {{"interleaved", interleaved}});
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
