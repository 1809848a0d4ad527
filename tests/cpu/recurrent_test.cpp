#include "ops/recurrent.h"

#include <gmock/gmock.h>

#include <cmath>

#include "cpu/check.h"
#include "ops/compose.h"

namespace treadle::core::test {
namespace {

using testing::HasSubstr;

// One layer, with the inputs that it has besides x, W and R.
struct Layer {
  Cell cell;
  int64_t features, units, state;
  std::vector<RecurrentInput> extras;
  bool has_constant_weights = true;

  Tensor input(Dice& dice, RecurrentInput which, int64_t steps, int64_t rows) const {
    const int64_t directions = cell.directions(), gates = cell.gates() * units;
    const double scale = 1 / std::sqrt(static_cast<double>(units));
    switch (which) {
      case kRecurrentX: return dice.tensor({steps, rows, features});
      case kRecurrentW: return dice.tensor({directions, gates, features});
      case kRecurrentR: return dice.tensor({directions, gates, state}, DType::f32, scale);
      case kRecurrentBias: return dice.tensor({directions, gates});
      case kRecurrentLengths: return dice.tensor({rows}, DType::i32, static_cast<double>(steps + 1));
      case kRecurrentMask: return dice.tensor({steps, rows}, DType::boolean);
      case kRecurrentH0: return dice.tensor({directions, rows, state});
      case kRecurrentC0: return dice.tensor({directions, rows, units});
      case kRecurrentPeephole: return dice.tensor({directions, 3 * units});
      case kRecurrentProjection: return dice.tensor({directions, state, units}, DType::f32, scale);
      default: return dice.tensor({directions, units});
    }
  }

  std::vector<RecurrentInput> inputs(bool constant) const {
    std::vector<RecurrentInput> all{kRecurrentX, kRecurrentW, kRecurrentR};
    all.insert(all.end(), extras.begin(), extras.end());
    std::erase_if(all, [&](RecurrentInput which) {
      const bool is_weight = which != kRecurrentX && (which < kRecurrentLengths || which > kRecurrentC0);
      return constant != (is_weight && has_constant_weights);
    });
    return all;
  }

  std::vector<Tensor> feed(Dice& dice, int64_t steps, int64_t rows) const {
    std::vector<Tensor> tensors;
    for (const RecurrentInput which : inputs(false)) tensors.push_back(input(dice, which, steps, rows));
    return tensors;
  }

  Values add(Builder& b, Dice& dice, const Values& fed) const {
    Values operands(kRecurrentInputCount);
    auto next = fed.begin();
    for (const RecurrentInput which : inputs(false)) operands[which] = *next++;
    for (const RecurrentInput which : inputs(true)) operands[which] = b.constant(input(dice, which, 0, 0));
    return b.node(cell.op_name(), operands, cell.attrs()).outputs();
  }

  Model model(Dice& dice) const {
    return free_model(feed(dice, 1, 1), [&](Builder& b, const Values& fed) { return add(b, dice, fed); });
  }
};

Layer random_layer(Dice& dice, int64_t units) {
  using enum Cell::Kind;
  Layer layer{.features = dice.between(1, 20), .units = units, .state = units, .has_constant_weights = !dice.chance(5)};
  Cell& cell = layer.cell;
  cell.kind = dice.pick({LSTM, LSTM, GRU, GRU, RNN});
  cell.direction = static_cast<Cell::Direction>(dice.between(0, 2));
  cell.skipped = static_cast<Cell::Skipped>(dice.between(0, 2));
  cell.reset_after = cell.kind == GRU && dice.chance(2);
  cell.coupled = cell.kind == LSTM && dice.chance(4);
  if (dice.chance(4)) cell.gate = {Unary::HardSigmoid, 0.2, 0.5};
  if (dice.chance(4)) cell.candidate = {Unary::Softsign};
  if (dice.chance(4)) cell.gate_clip = 1.5;
  const auto maybe = [&](RecurrentInput which, bool is_allowed = true) {
    const bool is_taken = is_allowed && dice.chance(2);
    if (is_taken) layer.extras.push_back(which);
    return is_taken;
  };
  for (const RecurrentInput which : {kRecurrentBias, kRecurrentLengths, kRecurrentMask, kRecurrentH0}) maybe(which);
  maybe(kRecurrentResetBias, cell.reset_after);
  if (maybe(kRecurrentC0, cell.kind == LSTM)) cell.cell_clip = 0.8;
  maybe(kRecurrentPeephole, cell.kind == LSTM);
  if (maybe(kRecurrentProjection, cell.kind == LSTM)) {
    layer.state = dice.pick<int64_t>({3, 32, 70, 150});
    cell.projection_clip = dice.chance(2) ? 0.2 : 0;
  }
  return layer;
}

TEST(CpuRecurrent, SmallCellsOfEveryForm) {
  Dice dice(1);
  for (int i = 0; i < 70; ++i) {
    const Layer layer = random_layer(dice, dice.pick<int64_t>({1, 4, 15, 16, 17, 37}));
    const InputSets sets{layer.feed(dice, 0, 2), layer.feed(dice, 1, 1), layer.feed(dice, 70, 1),
                         layer.feed(dice, 19, 5), layer.feed(dice, 3, 53)};
    EXPECT_TRUE(runs_right(layer.model(dice), sets));
  }
}

TEST(CpuRecurrent, CellsOfSeveralSlices) {
  Dice dice(2);
  for (int i = 0; i < 24; ++i) {
    const Layer layer = random_layer(dice, dice.pick<int64_t>({65, 128, 200}));
    EXPECT_TRUE(
        runs_right(layer.model(dice), {layer.feed(dice, 11, 1), layer.feed(dice, 4, 3), layer.feed(dice, 2, 14)}));
  }
}

// Layers like `layer`, which has as many features as its state has elements. `between` makes each next one's x.
Model stack_of(int count, const Layer& layer, Dice& dice, const std::function<Value*(Builder&, Value*)>& between) {
  return free_model(layer.feed(dice, 1, 1), [&](Builder& b, Values fed) {
    Values results;
    for (int i = 0; i < count; ++i) {
      const Values outputs = layer.add(b, dice, fed);
      results.insert(results.end(), outputs.begin(), outputs.end());
      fed[0] = between(b, squeeze(b, outputs[0], {2}));
    }
    return results;
  });
}

Value* as_it_is(Builder&, Value* y) { return y; }

TEST(CpuRecurrent, StacksRunAsAPipeline) {
  Dice dice(4);
  for (int i = 0; i < 12; ++i) {
    Layer layer = random_layer(dice, dice.pick<int64_t>({20, 37}));
    layer.cell.direction = i % 2 == 0 ? Cell::Direction::forward : Cell::Direction::backward;
    layer.features = layer.state = std::min(layer.state, layer.units);
    const Model model = stack_of(2 + i % 3, layer, dice, as_it_is);
    const InputSets sets{layer.feed(dice, 150, 2), layer.feed(dice, 2, 1), layer.feed(dice, 3, 13)};
    EXPECT_TRUE(runs_right(model, sets));
    EXPECT_THAT(kernels_of(model, sets[0], 3), HasSubstr("a pipeline of"));
  }
}

TEST(CpuRecurrent, LayersWithWorkBetweenThemAreNotStacked) {
  Dice dice(5);
  const Layer layer{{}, 16, 16, 16};
  const auto reversed = [](Builder& b, Value* y) { return reverse(b, y, 0); };
  const auto regrouped = [](Builder& b, Value* y) { return reshape(b, y, Ints{-1, 1, 16}); };
  for (const Model& model : {stack_of(2, layer, dice, reversed), stack_of(2, layer, dice, regrouped)}) {
    const std::vector<Tensor> inputs = layer.feed(dice, 100, 2);
    EXPECT_TRUE(runs_right(model, {inputs}));
    EXPECT_THAT(kernels_of(model, inputs, 2), testing::Not(HasSubstr("x2")));
  }
}

TEST(CpuRecurrent, ALayerThatStartsFromTheStateBelowIsNotStacked) {
  Dice dice(6);
  const Layer layer{{}, 16, 16, 16, {kRecurrentH0}};
  const std::vector<Tensor> inputs = layer.feed(dice, 100, 1);
  const Model model = free_model(inputs, [&](Builder& b, const Values& fed) {
    const Values below = layer.add(b, dice, fed);
    return layer.add(b, dice, {squeeze(b, below[0], {2}), below[1]});
  });
  EXPECT_TRUE(runs_right(model, {inputs}));
  EXPECT_THAT(kernels_of(model, inputs, 2), testing::Not(HasSubstr("x2")));
}

TEST(CpuRecurrent, TheSplitFollowsTheSizes) {
  Dice dice(3);
  const auto split = [&](Cell::Direction direction, int64_t units, int64_t steps, int64_t rows) {
    const Layer layer{{.direction = direction}, 8, units, units};
    return kernels_of(layer.model(dice), layer.feed(dice, steps, rows), 2);
  };
  using enum Cell::Direction;
  EXPECT_THAT(split(forward, 128, 50, 1), HasSubstr("units in 2 parts"));
  EXPECT_THAT(split(forward, 64, 50, 32), HasSubstr("2 sequences"));
  EXPECT_THAT(split(both, 64, 50, 1), HasSubstr("2 sequences"));
  EXPECT_THAT(split(both, 4, 2, 1), HasSubstr("one thread"));
}

}  // namespace
}  // namespace treadle::core::test
