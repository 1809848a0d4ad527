#include "ops/attention.h"

#include <cmath>

#include "import/keras/module/layers/activation.h"
#include "ops/compose.h"

namespace treadle::core::keras {
namespace {

// Which keys each query may see, gathered from several conditions that broadcast to [N, queries, keys].
struct Visibility {
  Builder& b;
  Value* mask = nullptr;

  void limit(Value* condition) { mask = mask == nullptr ? condition : b.op("And", {mask, condition}); }

  // `steps` is [N, T] or null, and gains `axis`.
  void limit_steps(Value* steps, int64_t axis) {
    if (steps != nullptr) limit(unsqueeze(b, cast(b, steps, DType::boolean), {axis}));
  }

  void limit_to_past(Value* query, Value* key) {
    Value* now = unsqueeze(b, iota(b, axis_size(b, query, -2)), {0, 2});
    limit(b.op("LessOrEqual", {iota(b, axis_size(b, key, -2)), now}));
  }
};

Value* zero_where_masked(Builder& b, Value* x, Value* mask) {
  return mask == nullptr ? x : where(b, mask, x, scalar_like(b, x, 0));
}

Flows with_scores(const Call& call, const Flow& output, Value* scores) {
  if (!call.arguments.keywords["return_attention_scores"].flag()) return {output};
  return {output, {scores}};
}

bool concatenates(const Layer& layer) { return layer.config["score_mode"].text("dot") == "concat"; }

WeightCount attention_weights(const Layer& layer) {
  return {(layer.config["use_scale"].flag() ? 1 : 0) + (concatenates(layer) ? 1 : 0)};
}

Value* attention_scores(const Call& call, Value* query, Value* key) {
  Builder& b = call.b;
  const auto scaled = [&](Value* x) { return call["use_scale"].flag() ? mul(b, x, call.weight(0)) : x; };
  const bool is_additive = call.layer.kind == "AdditiveAttention";
  if (!is_additive && !concatenates(call.layer)) return scaled(b.op("MatMul", {query, swap_axes(b, key, -1, -2)}));
  Value* pairs = add(b, unsqueeze(b, query, {-2}), unsqueeze(b, key, {-3}));
  if (is_additive) return reduce(b, "ReduceSum", scaled(b.op("Tanh", {pairs})), {-1}, false);
  return mul(b, reduce(b, "ReduceSum", b.op("Tanh", {scaled(pairs)}), {-1}, false),
             call.weight(call.layer.weights.size() - 1));
}

// Luong's and Bahdanau's, on [query, value, key?].
Flows attention(const Call& call) {
  Builder& b = call.b;
  require(call.inputs.size() == 2 || call.inputs.size() == 3, "it takes 2 or 3 inputs, not {}", call.inputs.size());
  const Flow &query = call.inputs[0], &value = call.inputs[1], &key = call.inputs.back();
  Visibility visible{b};
  visible.limit_steps(value.mask, -2);
  if (call["causal"].flag() || call.arguments.keywords["use_causal_mask"].flag())
    visible.limit_to_past(query.value, key.value);
  Value* scores = masked_softmax(b, attention_scores(call, query.value, key.value), visible.mask, -1);
  if (call.version().at_least(3, 16)) scores = zero_where_masked(b, scores, visible.mask);
  Value* y = b.op("MatMul", {scores, value.value});
  if (query.mask != nullptr) y = zero_where_masked(b, y, unsqueeze(b, query.mask, {-1}));
  return with_scores(call, {y, query.mask}, scores);
}

// The query, the key, the value and the output each have a kernel, and then perhaps a bias.
enum Projection : uint8_t { kQuery, kKey, kValue, kOutput };

WeightCount projection_weights(const Layer& layer) { return {4 * with_bias<1>(layer).trained}; }

Value* projection_kernel(const Call& call, Projection projection) {
  return call.weight(projection * call.layer.weights.size() / 4);
}

// Multiplies by the kernel with its first `inner` axes as one, and gives the result its other axes.
Value* project(const Call& call, Value* x, Projection projection, int inner) {
  Builder& b = call.b;
  Value* kernel = projection_kernel(call, projection);
  require(kernel->rank() >= 3, "a projection's kernel should have at least 3 axes, but is {}", kernel->type);
  Value* y = b.op("MatMul", {x, flatten(b, kernel, inner)});
  if (call["use_bias"].flag(true)) y = add(b, y, reshape(b, call.weight(2 * projection + 1), Ints{-1}));
  return split_axis(b, y, 2, {axis_sizes(b, kernel, inner)});
}

// From [N, T, C] to [N, heads, T, size].
Value* heads_of(const Call& call, const Flow& input, Projection projection) {
  Builder& b = call.b;
  require(input.value->rank() == 3, "only inputs of [batch, steps, features] are supported, not {}", input.value->type);
  return swap_axes(b, project(call, cast(b, input.value, call.dtype()), projection, 1), 1, 2);
}

// Since Keras 3.8 it takes the masks off its inputs, and heeds only the query's own.
bool takes_masks(const Call& call) { return call.layer.kind == "MultiHeadAttention" && call.version().at_least(3, 8); }

Value* multi_head_mask(const Call& call, const Flow& query, const Flow& value, const Flows& keys) {
  Builder& b = call.b;
  Visibility visible{b};
  if (call.version().at_least(2, 10)) {
    const auto given_or = [&](const char* name, Value* mask) {
      return call.keyword(name) != nullptr ? call.keyword(name) : mask;
    };
    visible.limit_steps(takes_masks(call) ? query.mask : given_or("query_mask", query.mask), -1);
    visible.limit_steps(given_or("value_mask", value.mask), -2);
    visible.limit_steps(given_or("key_mask", keys.empty() ? nullptr : keys[0].mask), -2);
  }
  if (call.arguments.keywords["use_causal_mask"].flag()) visible.limit_to_past(query.value, value.value);
  if (const Config given = call.arguments.keywords["attention_mask"]) {
    const Flows tensors = call.tensors(given);
    visible.limit(tensors.empty() ? b.constant(given.tensor(DType::boolean))
                                  : cast(b, tensors[0].value, DType::boolean));
  }
  return visible.mask != nullptr && visible.mask->rank() == 3 ? unsqueeze(b, visible.mask, {1}) : visible.mask;
}

Flows multi_head_attention(const Call& call) {
  Builder& b = call.b;
  require(!call["use_gate"].flag() && !call["sliding_window"], "gates and sliding windows are not supported");
  require(call["attention_axes"].ints(1, 1)[0] == 1, "it must attend along the steps, which are axis 1");
  require(call.arguments.positional.size() <= 3, "its masks and options must be passed by keyword");
  const Flows values = call.tensors(call.argument(1, "value")), keys = call.tensors(call.argument(2, "key"));
  require(call.inputs.size() == 1 && values.size() == 1, "it takes one query and one value");
  const Flow &query = call.inputs[0], &value = values[0], &key = keys.empty() ? value : keys[0];

  Values inputs{heads_of(call, query, kQuery), heads_of(call, key, kKey), heads_of(call, value, kValue), nullptr};
  Value* mask = multi_head_mask(call, query, value, keys);
  inputs.push_back(mask != nullptr ? expand(b, mask, b.ints({1, 1, 1, 1})) : nullptr);
  // Keras has two ways to compute this, which differ for a query that sees no key.
  const bool returns_scores = call.arguments.keywords["return_attention_scores"].flag();
  const bool zeroes_masked = (call["dropout"].real(0) > 0 || returns_scores) && call.version().at_least(3, 10);
  const Attention attention{.scale = 1 / std::sqrt(static_cast<double>(inputs[0]->type.dim(-1).value())),
                            .empty = zeroes_masked ? Attention::Empty::zeros : Attention::Empty::mean};
  if (takes_masks(call)) call.conversion.unmasked.insert({query.value, value.value, key.value});
  Value* mixed = merge_axes(b, swap_axes(b, attention.add(b, inputs), 1, 2), 2);
  return with_scores(call, {project(call, mixed, kOutput, 2), query.mask},
                     returns_scores ? attention.spell_out(b, inputs).weights : nullptr);
}

const LayerRegistration kLayers{
    {{"Attention", "AdditiveAttention"}, attention, 0, attention_weights, "use_scale"},
    {{"MultiHeadAttention"}, multi_head_attention, 0, projection_weights, "key_dim"},
    {{"GroupedQueryAttention"}, multi_head_attention, 0, projection_weights, "num_key_value_heads"},
};

}  // namespace
}  // namespace treadle::core::keras
