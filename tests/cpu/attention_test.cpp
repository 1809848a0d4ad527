#include "ops/attention.h"

#include <cmath>

#include "cpu/check.h"
#include "ops/compose.h"

namespace treadle::core::test {
namespace {

// Attention fuses only with constant head sizes, so all sizes here are fixed.
Model attention_model(const Attention& attention, const std::vector<Tensor>& operands) {
  Model model;
  Values inputs;
  for (const Tensor& operand : operands) {
    if (operand) model.input_names.push_back(fmt::format("x{}", inputs.size()));
    inputs.push_back(operand ? model.graph->add_param({operand.dtype, to_dims(operand.shape)}) : nullptr);
  }
  Builder b(*model.graph);
  model.graph->set_results({attention.add(b, inputs)});
  model.output_names = {"y"};
  return model;
}

testing::AssertionResult attends_right(const Attention& attention, const std::vector<Tensor>& operands) {
  const Model model = attention_model(attention, operands);
  std::vector<Tensor> given = operands;
  std::erase_if(given, [](const Tensor& operand) { return !operand; });
  const std::string kernels = kernels_of(model, given, 1);
  if (kernels.find("Attention to") == std::string::npos) return testing::AssertionFailure() << "it ran as " << kernels;
  return runs_right(model, {given});
}

TEST(CpuAttention, MatchesTheReferenceWithEveryOption) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const int64_t batch = dice.between(1, 2), groups = dice.between(1, 2), heads = groups * dice.between(1, 2);
    const int64_t queries = dice.pick({1, 2, 5, 17, 40, 70}), keys = dice.pick({1, 7, 96, 101, 200});
    const int64_t depth = dice.pick({1, 8, 21}), width = dice.pick({3, 16, 70});
    const auto scores_shape = [&] {
      Shape shape{batch, heads, queries, keys};
      for (int axis = 0; axis < 4; ++axis)
        if (dice.chance(3)) shape[axis] = 1;
      return shape;
    };
    std::vector<Tensor> operands{dice.tensor({batch, heads, queries, depth}, DType::f32, 3),
                                 dice.tensor({batch, groups, keys, depth}), dice.tensor({batch, groups, keys, width})};
    operands.push_back(dice.chance(2) ? dice.tensor(scores_shape()) : Tensor());
    operands.push_back(dice.chance(2) ? Tensor(DType::boolean, scores_shape()) : Tensor());
    for (int64_t i = 0; operands.back() && i < operands.back().count(); ++i)
      operands.back().set_int(i, dice.chance(3) ? 0 : 1);
    operands.push_back(dice.chance(3) ? Tensor(DType::i64, {batch}) : Tensor());
    for (int64_t i = 0; operands.back() && i < batch; ++i) operands.back().set_int(i, dice.between(0, keys + 1));
    const Attention attention{.scale = 0.7,
                              .softcap = dice.pick({0.0, 0.0, 2.0}),
                              .causal = dice.chance(2),
                              .window = dice.pick({0, 0, 3, 120}),
                              .empty = static_cast<Attention::Empty>(dice.between(0, 2)),
                              .guard = dice.chance(4)};
    ASSERT_TRUE(attends_right(attention, operands)) << "seed " << seed;
  }
}

TEST(CpuAttention, KeepsWhatIsNotFiniteToItsOwnQuery) {
  for (const int64_t queries : {3, 20}) {
    for (const bool guard : {false, true}) {
      Dice dice(1);
      const Tensor query = dice.tensor({1, 1, queries, 4}), key = dice.tensor({1, 1, 130, 4}),
                   value = dice.tensor({1, 1, 130, 4});
      const Tensor bias(DType::f32, {1, 1, queries, 130});
      for (int64_t i = 0; i < 100; ++i) bias.set(i, -HUGE_VAL);  // a whole block of the first query's
      bias.set(130 + 5, NAN);
      key.set(key.count() - 1, NAN);  // these two lie past the length
      value.set(value.count() - 1, NAN);
      const Tensor lengths = Tensor::from_ints(DType::i64, {1}, Ints{129});
      EXPECT_TRUE(attends_right({.guard = guard}, {query, key, value, bias, {}, lengths}));
    }
  }
}

TEST(CpuRotary, TurnsHalvesAndNeighbours) {
  for (const bool interleaved : {false, true}) {
    Dice dice(2);
    const std::vector<Tensor> inputs{dice.tensor({2, 9, 3, 10}), dice.tensor({9, 10}), dice.tensor({2, 1, 9, 10})};
    Model model;
    for (const Tensor& input : inputs) model.graph->add_param({input.dtype, to_dims(input.shape)});
    model.input_names = {"x", "cos", "sin"};
    model.output_names = {"y"};
    Builder b(*model.graph);
    const Values x = model.graph->params();
    model.graph->set_results(
        {b.op(op::Rotary, {transpose(b, x[0], {0, 2, 1, 3}), x[1], x[2]}, {{"interleaved", interleaved}})});
    EXPECT_TRUE(runs_right(model, {inputs}));
    EXPECT_NE(kernels_of(model, inputs, 1).find("Rotary"), std::string::npos);
  }
}

}  // namespace
}  // namespace treadle::core::test
