#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "ir/inference.h"
#include "ir/operands.h"
#include "ops/axis_mapping.h"
#include "ops/compose.h"

namespace treadle::core {
namespace {

using enum Attention::Input;

void infer_attention(Inference& in) {
  const Attention attention = Attention::of(in.attrs());
  require(attention.window >= 0 && attention.window <= kMaxDimension, "the window is {}; it must be from 0 to {}",
          attention.window, kMaxDimension);
  const int64_t empty = in.attrs().integer("empty");
  require(empty >= 0 && empty <= static_cast<int>(Attention::Empty::mean), "empty is {}; it must be 0, 1 or 2", empty);
  in.require_float(kQuery);
  for (const int input : {kKey, kValue, kBias}) in.require_same_dtype(kQuery, input);
  require(!in.has(kMask) || in.dtype(kMask) == DType::boolean, "the mask must hold bools");
  require(!in.has(kLengths) || in.dtype(kLengths) == DType::i64, "the lengths must be int64");
  Dims inputs[kLengths + 1];
  for (int input = 0; input <= kLengths; ++input) {
    if (input <= kValue || in.has(input)) inputs[input] = in.dims(input, input == kLengths ? 1 : 4);
  }
  in.set(Type(in.dtype(kQuery), attention_dims(in, inputs)));
}

// The element of a rank-4 tensor that broadcasts to `index`.
double element_at(const View& view, const Shape& index) {
  int64_t offset = 0;
  for (int axis = 0; axis < 4; ++axis) offset = offset * view.shape[axis] + (view.shape[axis] == 1 ? 0 : index[axis]);
  return view.get(offset);
}

// One query's scores; minus infinity where a key is hidden.
std::vector<double> scores_of(const Operands& operands, const Attention& attention, const Shape& query, int64_t group) {
  const View &queries = operands.in(kQuery), &keys = operands.in(kKey);
  const int64_t batch = query[0], head = query[1], row = query[2];
  auto [first, last] = keys_in_reach(attention, row, queries.shape[2], keys.shape[2]);
  if (operands.has(kLengths)) last = std::min(last, operands.in(kLengths).get_int(batch));
  const int64_t depth = keys.shape[3];
  const int64_t query_start = ((batch * queries.shape[1] + head) * queries.shape[2] + row) * depth;
  std::vector<double> scores(keys.shape[2], -HUGE_VAL);
  for (int64_t key = first; key < last; ++key) {
    if (operands.has(kMask) && element_at(operands.in(kMask), {batch, head, row, key}) == 0) continue;
    const int64_t key_start = ((batch * keys.shape[1] + group) * keys.shape[2] + key) * depth;
    double score = 0;
    for (int64_t i = 0; i < depth; ++i) score += queries.get(query_start + i) * keys.get(key_start + i);
    score *= attention.scale;
    if (attention.softcap != 0) score = attention.softcap * std::tanh(score / attention.softcap);
    if (operands.has(kBias)) score += element_at(operands.in(kBias), {batch, head, row, key});
    scores[key] = score;
  }
  return scores;
}

std::vector<double> weights_of(std::vector<double> scores, const Attention& attention, int64_t length) {
  const bool is_empty = std::ranges::all_of(scores, [](double score) { return score == -HUGE_VAL; });
  if (is_empty && attention.empty == Attention::Empty::zeros) return std::vector<double>(scores.size());
  if (is_empty && attention.empty == Attention::Empty::mean)
    std::fill_n(scores.begin(), length > 0 ? length : std::ssize(scores), 0);
  double largest = -HUGE_VAL;
  for (const double score : scores) largest = std::max(largest, score);
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - largest);
  for (double& score : scores) score = attention.guard && std::isnan(sum) ? 0 : score / sum;
  return scores;
}

void attention(Operands& operands) {
  const Attention attention = Attention::of(operands.attrs());
  const View &values = operands.in(kValue), &y = operands.out();
  const int64_t keys = values.shape[2], width = values.shape[3];
  const Shape queries{y.shape[0], y.shape[1], y.shape[2]};
  Shape query{0, 0, 0};
  for (int64_t row = 0; row < queries.count(); ++row, advance(query, queries)) {
    const int64_t group = query[1] / (y.shape[1] / values.shape[1]);
    const int64_t length = operands.has(kLengths) ? std::min(keys, operands.in(kLengths).get_int(query[0])) : keys;
    const std::vector<double> weights = weights_of(scores_of(operands, attention, query, group), attention, length);
    const int64_t start = (query[0] * values.shape[1] + group) * keys * width;
    for (int64_t column = 0; column < width; ++column) {
      double sum = 0;
      for (int64_t key = 0; key < keys; ++key) {
        if (weights[key] != 0) sum += weights[key] * values.get(start + key * width + column);
      }
      y.set(row * width + column, sum);
    }
  }
}

// Repeats each head for the query heads that share it.
Value* shared_heads(Builder& b, Value* x, Value* query) {
  if (x->type.has_rank() && query->type.has_rank() && x->type.dim(1) == query->type.dim(1)) return x;
  Value* repeats = div(b, axis_size(b, query, 1), axis_size(b, x, 1));
  return merge_axes(b, expand(b, unsqueeze(b, x, {2}), int_vector(b, {repeats, b.ints({1, 1})})), 1);
}

Value* within_lengths(Builder& b, Value* key, Value* lengths) {
  return b.op("Less", {iota(b, axis_size(b, key, 2)), unsqueeze(b, lengths, {1, 2, 3})});
}

// The keys that an empty row's mean covers.
Value* averaged_keys(Builder& b, Value* key, Value* lengths) {
  return within_lengths(b, key, where(b, b.op("Less", {b.integer(0), lengths}), lengths, axis_size(b, key, 2)));
}

// Null if every key is visible.
Value* visible_keys(Builder& b, const Attention& attention, const Values& inputs) {
  Value* visible = inputs[kMask];
  const auto limit = [&](Value* condition) { visible = visible ? b.op("And", {visible, condition}) : condition; };
  if (inputs[kLengths]) limit(within_lengths(b, inputs[kKey], inputs[kLengths]));
  if (!attention.causal && attention.window == 0) return visible;
  Value *queries = axis_size(b, inputs[kQuery], 2), *keys = axis_size(b, inputs[kKey], 2);
  Value* places = unsqueeze(b, add(b, iota(b, queries), sub(b, keys, queries)), {1});
  if (attention.causal) limit(b.op("LessOrEqual", {iota(b, keys), places}));
  if (attention.window > 0) limit(b.op("Less", {sub(b, places, b.integer(attention.window)), iota(b, keys)}));
  return visible;
}

Values decompose_attention(Builder& b, const Node& node) {
  const Attention attention = Attention::of(node.attrs);
  Value* values = node.input(kValue);
  // What lies past a row's length may be anything, and a weight of 0 would not hide a NaN.
  if (node.input(kLengths)) {
    Value* exists = transpose(b, averaged_keys(b, values, node.input(kLengths)), {0, 1, 3, 2});
    values = where(b, exists, values, scalar_like(b, values, 0));
  }
  return {b.op("MatMul", {attention.spell_out(b, node.inputs()).weights, shared_heads(b, values, node.input(kQuery))})};
}

void map_attention_axes(AxisMapping& mapping) {
  const Node& node = mapping.node();
  const Attention attention = Attention::of(node.attrs);
  const Dims &query = node.input(kQuery)->dims(), &key = node.input(kKey)->dims();
  // Lengths count keys from the first, and a query that sees none may average them all.
  const bool may_see_none = node.input(kBias) || node.input(kMask) || at_least(key[2], query[2]) != Truth::yes;
  const bool is_causal =
      attention.causal && !node.input(kLengths) && !(attention.empty == Attention::Empty::mean && may_see_none);
  const auto set = [&](int input, int axis, const AxisFlow& flow) {
    const bool repeats = input >= kBias && node.input(input) && node.input(input)->dims()[axis] == 1;
    mapping.set(input, axis, repeats ? AxisFlow{AxisFlow::kBroadcast, 2} : flow);
  };
  for (const int input : {kQuery, kKey, kValue, kBias, kMask, kLengths}) mapping.pass(input, 0, 0);
  if (key[1] == query[1] || key[1] == 1)
    for (const int input : {kQuery, kKey, kValue, kBias, kMask}) mapping.pass(input, 1, 1);
  for (const int input : {kQuery, kBias, kMask}) {
    if (attention.causal || attention.window > 0)
      set(input, 2, {.kind = is_causal ? AxisFlow::kCausal : AxisFlow::kMixed, .to = 2, .reach = 1});
    else
      mapping.pass(input, 2, 2);
  }
  const AxisFlow keys =
      is_causal ? AxisFlow{.kind = AxisFlow::kCausal, .to = 2, .reach = attention.window} : AxisFlow{};
  for (const int input : {kKey, kValue, kBias, kMask}) set(input, input >= kBias ? 3 : 2, keys);
  mapping.pass(kValue, 3, 3);
}

const OpRegistration kOps{
    {.name = op::Attention,
     .min_inputs = 3,
     .max_inputs = 6,
     .attrs = Attention().attrs(),
     .infer = infer_attention,
     .reference = attention,
     .map_axes = map_attention_axes,
     .decompose = decompose_attention},
};

}  // namespace

Attention Attention::of(const Attrs& attrs) {
  return {.scale = attrs.real("scale"),
          .softcap = attrs.real("softcap"),
          .causal = attrs.flag("causal"),
          .window = attrs.integer("window"),
          .empty = static_cast<Empty>(attrs.integer("empty")),
          .guard = attrs.flag("guard")};
}

Attrs Attention::attrs() const {
  return {{"scale", scale},   {"softcap", softcap}, {"causal", causal},
          {"window", window}, {"guard", guard},     {"empty", static_cast<int>(empty)}};
}

Value* Attention::add(Builder& b, const Values& inputs) const { return b.op(op::Attention, inputs, attrs()); }

Attention::Steps Attention::spell_out(Builder& b, const Values& given) const {
  Values inputs = given;
  inputs.resize(kLengths + 1);
  Value* query = inputs[kQuery];
  Value* keys = transpose(b, shared_heads(b, inputs[kKey], query), {0, 1, 3, 2});
  Steps steps{};
  steps.scaled = b.op("MatMul", {scale == 1 ? query : mul(b, query, scale), keys});
  steps.capped = steps.scaled;
  if (softcap != 0) steps.capped = b.op("ScaledTanh", {steps.scaled}, {{"alpha", softcap}, {"beta", 1 / softcap}});
  steps.masked = inputs[kBias] ? core::add(b, steps.capped, inputs[kBias]) : steps.capped;
  Value *zero = scalar_like(b, query, 0), *hidden = scalar_like(b, query, -HUGE_VAL);
  if (Value* visible = visible_keys(b, *this, inputs)) steps.masked = where(b, visible, steps.masked, hidden);
  if (empty == Empty::nan) {
    steps.weights = b.op("Softmax", {steps.masked});
  } else {
    Value* is_empty = b.op("Equal", {reduce(b, "ReduceMax", steps.masked, {-1}, true), hidden});
    Value* alike = inputs[kLengths] ? where(b, averaged_keys(b, inputs[kKey], inputs[kLengths]), zero, hidden) : zero;
    steps.weights = b.op("Softmax", {where(b, is_empty, alike, steps.masked)});
    if (empty == Empty::zeros) steps.weights = where(b, is_empty, zero, steps.weights);
  }
  if (guard) steps.weights = where(b, b.op("IsNaN", {steps.weights}), zero, steps.weights);
  return steps;
}

KeyRange keys_in_reach(const Attention& attention, int64_t query, int64_t queries, int64_t keys) {
  const int64_t place = query + keys - queries;
  return {attention.window > 0 ? std::max<int64_t>(0, place - attention.window + 1) : 0,
          attention.causal ? std::max<int64_t>(0, place + 1) : keys};
}

Dims attention_dims(Inference& in, std::span<const Dims> inputs) {
  const Dims &query = inputs[kQuery], &key = inputs[kKey], &value = inputs[kValue];
  const Dim batch = in.unify(in.unify(query[0], key[0], "the batch sizes"), value[0], "the batch sizes");
  const Dim groups = in.unify(key[1], value[1], "the keys' and the values' head counts");
  if (groups != query[1]) {
    in.require_equal(floor_div(query[1], max(groups, 1)) * groups, query[1],
                     "{} query heads cannot share {} heads of keys", query[1], groups);
  }
  in.unify(query[3], key[3], "the queries' and the keys' head sizes");
  const Dims scores{batch, query[1], query[2], in.unify(key[2], value[2], "the numbers of keys and values")};
  for (const int input : {kBias, kMask}) {
    if (inputs[input].empty()) continue;
    const Dims both = in.broadcast(scores, inputs[input]);
    for (int axis = 0; axis < 4; ++axis) {
      in.require_equal(both[axis], scores[axis], "the {}'s shape {} does not broadcast to the scores' {}",
                       input == kBias ? "bias" : "mask", inputs[input], scores);
    }
  }
  if (!inputs[kLengths].empty()) in.unify(batch, inputs[kLengths][0], "the batch size and the number of lengths");
  return {batch, query[1], query[2], value[3]};
}

}  // namespace treadle::core
