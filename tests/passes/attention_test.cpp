#include "ops/attention.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "passes/optimized.h"
#include "passes/upgrade.h"

namespace treadle::core::test {
namespace {

using testing::HasSubstr;

constexpr int64_t kHeads = 4, kHead = 8, kWidth = kHeads * kHead, kWindow = 2;
constexpr double kLowest = std::numeric_limits<float>::lowest();

enum class Scale : uint8_t { query, key, both, scores_times, scores_over, count };
enum class Hidden : uint8_t { none, nothing, future, window, lengths, padding, count };
enum class Hiding : uint8_t { add_infinity, add_lowest, choose_infinity, choose_lowest, arithmetic, count };

// One of the many ways to write attention over x [N, T, kWidth], with lengths [N] and padding [N, T] at hand.
struct Spelling {
  explicit Spelling(Dice& dice)
      : scale(static_cast<Scale>(dice.below(static_cast<int>(Scale::count)))),
        hidden(static_cast<Hidden>(dice.below(static_cast<int>(Hidden::count)))),
        hiding(static_cast<Hiding>(dice.below(static_cast<int>(Hiding::count)))),
        groups(dice.toss() ? kHeads : 1 + dice.below(2)),
        merges_heads(dice.below(4) == 0),
        keys_first(dice.below(4) == 0),
        expands_mask(dice.toss()),
        negates_mask(dice.toss()),
        guard(dice.toss()),
        rotates(dice.below(3) == 0),
        caps(dice.below(4) == 0) {}

  Scale scale;
  Hidden hidden;
  Hiding hiding;
  int64_t groups;
  bool merges_heads, keys_first, expands_mask, negates_mask, guard, rotates, caps;
};

Value* heads_of(Builder& b, Value* x, int64_t heads, uint64_t seed) {
  Value* projected = b.op("MatMul", {x, weights(b, {kWidth, heads * kHead}, seed, 0.3)});
  return transpose(b, split_axis(b, projected, 2, {b.integer(heads), b.integer(kHead)}), {0, 2, 1, 3});
}

Value* repeated(Builder& b, Value* x, int64_t groups) {
  return merge_axes(b, expand(b, unsqueeze(b, x, {2}), b.ints({kHeads / groups, 1, 1})), 1);
}

Value* rotated(Builder& b, Value* x) {
  Value* places = cast(b, unsqueeze(b, iota(b, axis_size(b, x, 2)), {1}), DType::f32);
  Value* angles = mul(b, places, weights(b, {kHead}, 9));
  Value* turned = concat(b, {b.op("Neg", {slice(b, x, 3, kHead / 2, kOpenEnd)}), slice(b, x, 3, 0, kHead / 2)}, 3);
  return add(b, mul(b, x, b.op("Cos", {angles})), mul(b, b.op("Sin", {angles}), turned));
}

Value* visible_keys(Builder& b, Hidden hidden, const Values& in) {
  Value* keys = iota(b, axis_size(b, in[0], 1));
  Value* queries = unsqueeze(b, keys, {1});
  switch (hidden) {
    case Hidden::nothing: return b.op("LessOrEqual", {b.integer(0), queries});
    case Hidden::future: return b.op("Not", {b.op("Less", {queries, keys})});
    case Hidden::window:
      return b.op("And",
                  {b.op("LessOrEqual", {keys, queries}), b.op("Less", {sub(b, queries, keys), b.integer(kWindow)})});
    case Hidden::lengths: return b.op("Less", {keys, unsqueeze(b, in[1], {1, 2, 3})});
    default: return unsqueeze(b, in[2], {1, 2});
  }
}

Value* masked(Builder& b, const Spelling& how, Value* scores, const Values& in) {
  if (how.hidden == Hidden::none) return scores;
  Value* visible = visible_keys(b, how.hidden, in);
  Value *batch = axis_size(b, in[0], 0), *steps = axis_size(b, in[0], 1);
  if (how.expands_mask) visible = expand(b, visible, int_vector(b, {batch, b.integer(1), steps, steps}));
  const bool is_infinite = how.hiding == Hiding::add_infinity || how.hiding == Hiding::choose_infinity;
  Value* low = scalar_like(b, scores, is_infinite ? -HUGE_VAL : kLowest);
  const auto choose = [&](Value* kept) {
    return how.negates_mask ? where(b, b.op("Not", {visible}), low, kept) : where(b, visible, kept, low);
  };
  if (how.hiding == Hiding::choose_infinity || how.hiding == Hiding::choose_lowest) return choose(scores);
  if (how.hiding != Hiding::arithmetic) return add(b, choose(scalar_like(b, scores, 0)), scores);
  return add(b, scores, mul(b, sub(b, scalar_like(b, scores, 1), cast(b, visible, DType::f32)), low));
}

Values spelled(Builder& b, const Spelling& how, const Values& in) {
  Value *query = heads_of(b, in[0], kHeads, 1), *key = heads_of(b, in[0], how.groups, 2);
  Value* value = repeated(b, heads_of(b, in[0], how.groups, 3), how.groups);
  if (how.rotates) {
    query = rotated(b, query);
    key = rotated(b, key);
  }
  key = repeated(b, key, how.groups);
  const double scale = 1 / std::sqrt(kHead);
  if (how.scale == Scale::query || how.scale == Scale::both)
    query = mul(b, query, how.scale == Scale::both ? std::sqrt(scale) : scale);
  if (how.scale == Scale::key || how.scale == Scale::both)
    key = mul(b, key, how.scale == Scale::both ? std::sqrt(scale) : scale);
  const auto swapped = [&](Value* x) { return swap_axes(b, x, -1, -2); };
  const auto multiply = [&](Value* x, Value* y) {
    Value *batch = axis_size(b, x, 0), *heads = b.integer(kHeads);
    if (how.merges_heads) {
      x = merge_axes(b, x, 0);
      y = merge_axes(b, y, 0);
    }
    Value* result = how.keys_first ? swapped(b.op("MatMul", {swapped(y), swapped(x)})) : b.op("MatMul", {x, y});
    return how.merges_heads ? split_axis(b, result, 0, {batch, heads}) : result;
  };
  Value* scores = multiply(query, swapped(key));
  if (how.scale == Scale::scores_times) scores = mul(b, scores, scale);
  if (how.scale == Scale::scores_over) scores = div(b, scores, 1 / scale);
  if (how.caps) scores = mul(b, b.op("Tanh", {div(b, scores, 2.0)}), 2.0);
  Value* shares = b.op("Softmax", {masked(b, how, scores, in)});
  if (how.guard) shares = where(b, b.op("IsNaN", {shares}), scalar_like(b, shares, 0), shares);
  return {merge_axes(b, transpose(b, multiply(shares, value), {0, 2, 1, 3}), 2)};
}

const std::vector<Type> kInputs{f32({kBatch, kSteps, kWidth}), Type(DType::i64, {kBatch}),
                                Type(DType::boolean, {kBatch, kSteps})};

TEST(Attention, EverySpellingFuses) {
  for (const uint64_t seed : next_seeds(80)) {
    Dice dice(seed);
    const Spelling how(dice);
    const Optimized result(make_model(kInputs, [&](Builder& b, const Values& in) { return spelled(b, how, in); }));
    SCOPED_TRACE(fmt::format("seed {}\n{}{}", seed, to_string(*result.after.graph), result.remarks()));
    ASSERT_EQ(result.count("Attention"), 1);
    EXPECT_EQ(result.count("Softmax"), 0);
    EXPECT_EQ(result.count("Rotary"), how.rotates ? 2 : 0);
    const Node& node = result.only("Attention");
    const Attention attention = Attention::of(node.attrs);
    EXPECT_EQ(node.input(Attention::kBias), nullptr);
    EXPECT_EQ(attention.causal, how.hidden == Hidden::future || how.hidden == Hidden::window);
    EXPECT_EQ(attention.window, how.hidden == Hidden::window ? kWindow : 0);
    EXPECT_EQ(node.input(Attention::kLengths) != nullptr, how.hidden == Hidden::lengths);
    ASSERT_EQ(node.input(Attention::kMask) != nullptr, how.hidden == Hidden::padding);
    EXPECT_TRUE(how.hidden != Hidden::padding || node.input(Attention::kMask)->dims()[2] == 1);
    EXPECT_EQ(node.input(Attention::kKey)->dims()[1], how.groups);
    ASSERT_TRUE(result.agrees(1));
  }
}

using Change = std::function<Value*(Builder&, Value*)>;

// Attention with changes to its scores and its weights.
Optimized with_changes(const Change& of_scores, const Change& of_weights = {}, int64_t axis = -1) {
  return Optimized(make_model({kInputs[0]}, [&](Builder& b, const Values& in) -> Values {
    Value* keys = swap_axes(b, heads_of(b, in[0], kHeads, 2), 2, 3);
    Value* scores = b.op("MatMul", {heads_of(b, in[0], kHeads, 1), keys});
    Value* shares = b.op("Softmax", {of_scores ? of_scores(b, scores) : scores}, {{"axis", axis}});
    return {b.op("MatMul", {of_weights ? of_weights(b, shares) : shares, heads_of(b, in[0], kHeads, 3)})};
  }));
}

Change keeping_diagonals(int64_t shift, double fill) {
  return [=](Builder& b, Value* scores) {
    Value* keys = iota(b, axis_size(b, scores, 3));
    Value* last = add(b, unsqueeze(b, keys, {1}), b.integer(shift));
    return where(b, b.op("LessOrEqual", {keys, last}), scores, scalar_like(b, scores, fill));
  };
}

TEST(Attention, AnOldEngineIsUpgraded) {
  const Optimized result = with_changes(keeping_diagonals(0, kLowest));
  const Model old = upgraded(result.before.clone());
  EXPECT_EQ(count_ops(*old.graph).at("Attention"), 1);
  const std::vector<Tensor> inputs = inputs_for(old, 5, 2);
  EXPECT_TRUE(are_close(run(old, inputs), run(result.before, inputs)));
}

TEST(Attention, NearMissesStayAndSayWhy) {
  const Change square = [](Builder& b, Value* x) { return b.op("Abs", {x}); };
  const Change halve = [](Builder& b, Value* x) { return b.op("Sqrt", {x}); };
  const std::pair<Optimized, const char*> misses[] = {
      {with_changes(square), "changes the scores"},
      {with_changes({}, halve), "changes the weights"},
      {with_changes({}, {}, 1), "changes the weights"},
      {with_changes(keeping_diagonals(0, -3)), "set to -3"},
  };
  for (const auto& [result, reason] : misses) {
    EXPECT_EQ(result.count("Attention"), 0);
    EXPECT_THAT(result.remarks(), HasSubstr(reason));
    EXPECT_TRUE(result.agrees(1));
  }
}

TEST(Attention, AMaskOffTheDiagonalIsNotCausal) {
  for (const int64_t shift : {-1, 1}) {
    const Optimized result = with_changes(keeping_diagonals(shift, kLowest));
    EXPECT_FALSE(Attention::of(result.only("Attention").attrs).causal);
    EXPECT_TRUE(result.agrees(1));
  }
}

TEST(Attention, ASliceOfAConstantTriangleIsCausal) {
  constexpr int64_t kLongest = 16;
  const Optimized result = with_changes([](Builder& b, Value* scores) {
    const Tensor triangle(DType::boolean, {1, 1, kLongest, kLongest});
    for (int64_t i = 0; i < triangle.count(); ++i) triangle.set(i, i % kLongest <= i / kLongest);
    Value* steps = axis_size(b, scores, 3);
    Value* mask =
        slice_between(b, slice_between(b, b.constant(triangle), 2, b.integer(0), steps), 3, b.integer(0), steps);
    return where(b, mask, scores, scalar_like(b, scores, kLowest));
  });
  EXPECT_TRUE(Attention::of(result.only("Attention").attrs).causal);
  EXPECT_TRUE(result.agrees(1));
}

TEST(Attention, AScaleAndABiasForEachHeadFuse) {
  const Optimized result = with_changes([](Builder& b, Value* scores) {
    Value* places = cast(b, iota(b, axis_size(b, scores, 3)), DType::f32);
    return add(b, mul(b, scores, weights(b, {kHeads, 1, 1}, 4)), mul(b, weights(b, {kHeads, 1, 1}, 5), places));
  });
  EXPECT_NE(result.only("Attention").input(Attention::kBias), nullptr);
  EXPECT_TRUE(result.agrees(1));
}

// A bias from a table by relative position, with padding added to it or chosen over it.
Optimized with_position_bias(bool chooses, double table_scale, double low) {
  return Optimized(make_model(kInputs, [&](Builder& b, const Values& in) -> Values {
    Value* places = iota(b, axis_size(b, in[0], 1));
    Value* distances = b.op("Min", {b.op("Abs", {sub(b, unsqueeze(b, places, {1}), places)}), b.integer(3)});
    Value* bias = transpose(b, gather(b, weights(b, {4, kHeads}, 6, table_scale), distances, 0), {2, 0, 1});
    Value *visible = unsqueeze(b, in[2], {1, 2}), *hidden = scalar_like(b, bias, low);
    bias = chooses ? where(b, visible, bias, hidden) : add(b, bias, where(b, visible, scalar_like(b, bias, 0), hidden));
    Value* scores = b.op("MatMul", {heads_of(b, in[0], kHeads, 1), swap_axes(b, heads_of(b, in[0], kHeads, 2), 2, 3)});
    return {b.op("MatMul", {b.op("Softmax", {add(b, scores, bias)}), heads_of(b, in[0], kHeads, 3)})};
  }));
}

TEST(Attention, PaddingComesApartFromAPositionBiasThatItAbsorbs) {
  for (const bool chooses : {false, true}) {
    for (const auto& [table_scale, low, comes_apart] :
         {std::tuple(2.0, kLowest, true), {2.0, -HUGE_VAL, true}, {1e38, kLowest, false}, {2.0, -5.0, false}}) {
      const Optimized result = with_position_bias(chooses, table_scale, low);
      const Node& node = result.only("Attention");
      EXPECT_EQ(node.input(Attention::kMask) != nullptr, comes_apart) << chooses << ' ' << table_scale << ' ' << low;
      EXPECT_EQ(node.input(Attention::kBias)->dims()[0] == 1, comes_apart);
      // Some rows are all padding.
      for (const uint64_t seed : next_seeds(6)) EXPECT_TRUE(result.agrees(seed));
    }
  }
}

TEST(GroupNorm, IsFoundBetweenViews) {
  const Optimized result(make_model({f32({kBatch, 6, kSteps, 2})}, [](Builder& b, const Values& in) -> Values {
    Value* grouped = reshape(b, in[0], int_vector(b, {axis_size(b, in[0], 0), b.ints({3, -1})}));
    Value* normal = group_norm(b, grouped, b.integer(3), fill(b, b.ints({3}), DType::f32, 1), nullptr, 1e-3);
    return {add(b, mul(b, reshape(b, normal, shape_of(b, in[0])), weights(b, {6, 1, 1})), weights(b, {6, 1, 1}, 2))};
  }));
  EXPECT_EQ(result.ops, (OpCounts{{"GroupNorm", 1}}));
  EXPECT_TRUE(result.agrees(1));
}

}  // namespace
}  // namespace treadle::core::test
