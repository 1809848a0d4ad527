#include "ops/recurrent.h"

#include <map>

#include "ops/single_op.h"

namespace treadle::core::test {
namespace {

using testing::HasSubstr;
using Inputs = std::map<RecurrentInput, Tensor>;

// With no activations, a step can be followed by hand.
Cell linear_cell(Cell::Kind kind) { return {.kind = kind, .gate = {}, .candidate = {}, .output = {}}; }

std::vector<Tensor> run_cell(const Cell& cell, const Tensor& x, const Inputs& inputs) {
  std::vector<Tensor> rest(kRecurrentInputCount - 1);
  for (const auto& [index, tensor] : inputs) rest[index - 1] = tensor;
  return op_outputs(cell.op_name(), x, rest, cell.attrs());
}

Tensor one(double value) { return floats({1, 1, 1}, {value}); }

TEST(Cell, SurvivesItsAttributes) {
  const Cell cell{Cell::Kind::GRU,
                  Cell::Direction::backward,
                  Cell::Skipped::state,
                  {Unary::HardSigmoid, 0.2, 0.5},
                  {Unary::Relu},
                  {},
                  1,
                  2,
                  3,
                  true,
                  true};
  const Model model = op_model("GRU", {DType::f32, {4, 1, 1}},
                               {random_tensor({1, 3, 1}, 1), random_tensor({1, 3, 1}, 2)}, cell.attrs());
  EXPECT_TRUE(Cell::of(*model.graph->results()[0]->producer()) == cell);
}

TEST(LSTM, OneStepByHand) {
  Cell cell = linear_cell(Cell::Kind::LSTM);
  // The gates' sums are 2, 3, 4 and 5.
  Inputs inputs{{kRecurrentW, floats({1, 4, 1}, {1, 2, 3, 2})},
                {kRecurrentR, floats({1, 4, 1}, {0, 0, 0, 1})},
                {kRecurrentBias, floats({1, 4}, {1, 1, 1, 1})},
                {kRecurrentH0, one(2)},
                {kRecurrentC0, one(10)}};
  const auto states = [&] {
    const auto outputs = run_cell(cell, one(1), inputs);
    return std::pair(outputs[1].get(0), outputs[2].get(0));
  };
  EXPECT_EQ(states(), std::pair(190.0, 38.0));
  cell.coupled = true;
  EXPECT_EQ(states(), std::pair(-10.0, -2.0));
  cell.coupled = false;
  cell.gate_clip = 3;
  EXPECT_EQ(states(), std::pair(108.0, 36.0));
  cell.gate_clip = 0;
  inputs[kRecurrentPeephole] = floats({1, 3}, {1, 2, 3});
  EXPECT_EQ(states(), std::pair((5 + 3 * 278.0) * 278, 278.0));
  cell.cell_clip = 2;
  inputs[kRecurrentProjection] = one(-2);
  EXPECT_EQ(states(), std::pair(-44.0, 2.0));
  cell.projection_clip = 40;
  EXPECT_EQ(states(), std::pair(-40.0, 2.0));
}

TEST(GRU, ResetsBeforeOrAfterTheProduct) {
  Cell cell = linear_cell(Cell::Kind::GRU);
  // z is 0.5, r is [2, 3], and the candidate's recurrent weights swap the units.
  Inputs inputs{{kRecurrentW, floats({1, 6, 1}, {0.5, 0.5, 2, 3, 1, 1})},
                {kRecurrentR, floats({1, 6, 2}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0})},
                {kRecurrentH0, floats({1, 1, 2}, {1, 10})}};
  EXPECT_TRUE(is_close(run_cell(cell, one(1), inputs)[1], floats({1, 1, 2}, {16, 6.5})));
  inputs[kRecurrentResetBias] = floats({1, 2}, {1, 2});
  EXPECT_THAT(error_of([&] { run_cell(cell, one(1), inputs); }), HasSubstr("only a GRU with reset_after"));
  cell.reset_after = true;
  EXPECT_TRUE(is_close(run_cell(cell, one(1), inputs)[1], floats({1, 1, 2}, {12, 10})));
}

TEST(RNN, SkipsMaskedStepsAndThosePastTheLength) {
  Cell cell = linear_cell(Cell::Kind::RNN);
  cell.direction = Cell::Direction::both;
  const Tensor ones = floats({2, 1, 1}, {1, 1}), x = floats({4, 1, 1}, {1, 2, 4, 8});
  const Inputs inputs{{kRecurrentW, ones},
                      {kRecurrentR, ones},
                      {kRecurrentH0, floats({2, 1, 1}, {100, 200})},
                      {kRecurrentLengths, integers({1}, {3}, DType::i32)},
                      {kRecurrentMask, integers({4, 1}, {0, 1, 1, 1}, DType::boolean)}};
  const auto sequence = [&](Cell::Skipped skipped) {
    cell.skipped = skipped;
    const auto outputs = run_cell(cell, x, inputs);
    EXPECT_TRUE(is_close(outputs[1], floats({2, 1, 1}, {106, 206})));
    return outputs[0].ints();
  };
  EXPECT_EQ(sequence(Cell::Skipped::zero), (Ints{0, 0, 102, 206, 106, 204, 0, 0}));
  EXPECT_EQ(sequence(Cell::Skipped::repeat), (Ints{0, 206, 102, 206, 106, 204, 106, 0}));
  EXPECT_EQ(sequence(Cell::Skipped::state), (Ints{100, 206, 102, 206, 106, 204, 106, 200}));
}

TEST(LSTM, TwoChunksEqualTheWholeAndAnEmptyOneChangesNothing) {
  Inputs inputs{{kRecurrentW, random_tensor({1, 20, 3}, 1)},
                {kRecurrentR, random_tensor({1, 20, 2}, 2)},
                {kRecurrentProjection, random_tensor({1, 2, 5}, 3)}};
  const Tensor x = random_tensor({7, 2, 3}, 4);
  const auto whole = run_cell({}, x, inputs);
  for (const auto& [first, count] : {std::pair<int64_t, int64_t>(0, 3), {3, 0}, {3, 4}}) {
    const auto part = run_cell({}, Tensor::copy_of({DType::f32, {count, 2, 3}, x.as<float>() + first * 6}), inputs);
    inputs[kRecurrentH0] = part[1];
    inputs[kRecurrentC0] = part[2];
  }
  EXPECT_TRUE(are_close({inputs[kRecurrentH0], inputs[kRecurrentC0]}, {whole[1], whole[2]}));
}

TEST(LSTM, RejectsWeightsOfTheWrongShape) {
  EXPECT_THAT(op_error("LSTM", random_tensor({2, 1, 3}, 1), {random_tensor({1, 6, 3}, 2), random_tensor({1, 8, 2}, 3)}),
              HasSubstr("the shape of the input weights is [1, 6, 3]; expected [1, 8, 3]"));
}

}  // namespace
}  // namespace treadle::core::test
