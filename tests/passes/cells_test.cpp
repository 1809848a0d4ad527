#include <gmock/gmock.h>

#include "ops/control_flow.h"
#include "passes/optimized.h"
#include "passes/spelling.h"

namespace treadle::core::test {
namespace {

using Kind = Cell::Kind;
using testing::HasSubstr;

class Cells : public testing::TestWithParam<Kind> {
 protected:
  static std::string op() { return std::string(Cell{.kind = GetParam()}.op_name()); }
};

TEST_P(Cells, EverySpellingOfALoopFuses) {
  for (const uint64_t seed : next_seeds(96)) {
    SCOPED_TRACE(seed);
    const Network network(GetParam(), seed);
    const Optimized model(network.spell());
    ASSERT_EQ(model.count(op()), network.layers) << model.remarks() << "\n" << to_string(*model.after.graph);
    for (const auto& [name, count] : model.ops)
      ASSERT_TRUE(name != "Loop" && name != "MatMul" && !name.starts_with("List")) << to_string(*model.after.graph);
    EXPECT_THAT(model.remarks(), HasSubstr("recognised as " + op()));
    ASSERT_TRUE(model.agrees(network.form == Network::Form::ports && seed % 3 != 0 ? 0 : 1));
  }
}

TEST_P(Cells, EverySpellingOfUnrolledStepsFuses) {
  for (const uint64_t seed : next_seeds(48)) {
    SCOPED_TRACE(seed);
    const Network network(GetParam(), seed, true);
    const Optimized model(network.spell());
    ASSERT_EQ(model.count(op()), network.layers) << to_string(*model.after.graph);
    // Without products or an activation, too little may be left of a first step to tell that it is one.
    if (!network.has_fixed_batch && !network.cell.coupled && network.cell.candidate.function != Unary::Linear) {
      ASSERT_EQ(model.count("MatMul"), 0) << to_string(*model.after.graph);
    }
    ASSERT_TRUE(model.agrees());
  }
}

TEST_P(Cells, NearMissesStayLoopsAndRunRight) {
  for (const Flaw flaw : {Flaw::normalised_gate, Flaw::mixed_gates, Flaw::squared_state, Flaw::shifted_rows,
                          Flaw::soft_mask, Flaw::inner_output, Flaw::unmasked_output}) {
    if (GetParam() == Kind::RNN && (flaw == Flaw::mixed_gates || flaw == Flaw::inner_output)) continue;
    for (const uint64_t seed : next_seeds(8)) {
      SCOPED_TRACE(fmt::format("flaw {}, seed {}", static_cast<int>(flaw), seed));
      Network network(GetParam(), seed);
      network.flaw = flaw;
      if (flaw == Flaw::soft_mask || flaw == Flaw::unmasked_output) network.masking = Network::Masking::product;
      network.layers = 1;
      const Optimized model(network.spell());
      ASSERT_EQ(model.count(op()), 0);
      ASSERT_EQ(model.count("Loop"), 1);
      EXPECT_THAT(model.remarks(), HasSubstr("stays a loop: "));
      ASSERT_TRUE(model.agrees(1));
    }
  }
}

TEST_P(Cells, StepsWithWeightsOfTheirOwnStayUnrolled) {
  for (const uint64_t seed : next_seeds(8)) {
    Network network(GetParam(), seed, true);
    network.flaw = Flaw::changing_weights;
    const Optimized model(network.spell());
    EXPECT_EQ(model.count(op()), 0) << seed;
    EXPECT_TRUE(model.agrees()) << seed;
  }
}

TEST_P(Cells, TheGraphDoesNotGrowWithTheNumberOfUnrolledSteps) {
  Network network(GetParam(), 1, true);
  network.has_fixed_batch = false;
  const OpCounts few = Optimized(network.spell()).ops;
  network.unrolled_steps = 100;
  EXPECT_EQ(Optimized(network.spell()).ops, few);
}

INSTANTIATE_TEST_SUITE_P(Kinds, Cells, testing::Values(Kind::LSTM, Kind::GRU, Kind::RNN));

struct Extras {
  Value *lengths = nullptr, *h = nullptr, *c = nullptr;
  Cell cell = {};
};

Node& lstm(Builder& b, Value* x, uint64_t seed, const Extras& extras = {}) {
  return b.node("LSTM",
                {x, weights(b, {1, 16, 6}, seed), weights(b, {1, 16, 4}, seed + 1), nullptr, extras.lengths, nullptr,
                 extras.h, extras.c},
                extras.cell.attrs());
}

Value* steps_of(Builder& b, const Node& recurrence) { return squeeze(b, recurrence.output(), {2}); }

const Type kSequence = f32({kSteps, kBatch, 6}), kLengths(DType::i32, {kBatch});

TEST(Directions, TwoOverOneInputBecomeOneOp) {
  const Optimized model(make_model({kSequence, kLengths}, [](Builder& b, const Values& in) {
    const auto flip = [&](Value* x) { return b.op("ReverseSequence", {x, in[1]}); };
    const Node& forward = lstm(b, in[0], 1, {in[1]});
    Value* early_reader = b.op("Exp", {forward.output(2)});
    const Node& backward = lstm(b, flip(in[0]), 3, {in[1]});
    return Values{concat(b, {steps_of(b, forward), flip(steps_of(b, backward))}, 2), early_reader};
  }));
  EXPECT_EQ(Cell::of(model.only("LSTM")).direction, Cell::Direction::both);
  EXPECT_EQ(model.count("ReverseSequence") + model.count("Concat") + model.count("Transpose"), 0);
  EXPECT_TRUE(model.agrees());
}

TEST(Directions, OneThatStartsFromTheOthersStateStaysApart) {
  const Optimized model(make_model({kSequence}, [](Builder& b, const Values& in) {
    return Values{lstm(b, reverse(b, in[0], 0), 3, {.h = lstm(b, in[0], 1).output(1)}).output(1)};
  }));
  EXPECT_EQ(model.ops, (OpCounts{{"LSTM", 2}}));
  EXPECT_TRUE(model.agrees());
}

TEST(Directions, AReversalThatIgnoresTheLengthsStays) {
  const Optimized model(make_model({kSequence, kLengths}, [](Builder& b, const Values& in) {
    return lstm(b, reverse(b, in[0], 0), 1, {in[1]}).outputs();
  }));
  EXPECT_EQ(model.fired.at("reverse_direction"), 0);
  EXPECT_TRUE(model.agrees());
}

TEST(Recurrences, ChainedOpsAreJoined) {
  const Optimized model(make_model({f32({4, kBatch, 6})}, [](Builder& b, const Values& in) {
    Extras state;
    Values steps;
    for (int t = 0; t < 4; ++t) {
      const Node& step = lstm(b, slice(b, in[0], 0, t, t + 1), 1, state);
      state = {.h = step.output(1), .c = step.output(2)};
      steps.push_back(step.output());
    }
    return Values{concat(b, steps, 0), state.c};
  }));
  EXPECT_EQ(model.ops, (OpCounts{{"LSTM", 1}}));
  EXPECT_TRUE(model.agrees());
}

TEST(Recurrences, AnOpOfOneStepInALoopTakesAllTheSteps) {
  const Optimized model(make_model({kSequence, f32({1, kBatch, 4})}, [](Builder& outer, const Values& in) {
    return build_loop(
               outer, {.carried = {in[1], in[1]}, .sliced = {{in[0]}}},
               [](Builder& b, const LoopArguments& given) {
                 const Node& step =
                     lstm(b, unsqueeze(b, given.sliced[0], {0}), 1, {.h = given.carried[0], .c = given.carried[1]});
                 return LoopResults{nullptr, {step.output(1), step.output(2)}, {squeeze(b, step.output(), {0, 2})}};
               })
        .outputs();
  }));
  EXPECT_EQ(model.ops, (OpCounts{{"LSTM", 1}, {"Squeeze", 1}}));
  EXPECT_TRUE(model.agrees());
}

TEST(Recurrences, TheLastStepIsTheFinalStateUnlessRowsEndEarly) {
  for (const bool has_lengths : {false, true}) {
    const Optimized model(make_model({kSequence, kLengths}, [&](Builder& b, const Values& in) {
      return Values{
          element(b, swap_axes(b, steps_of(b, lstm(b, in[0], 1, {has_lengths ? in[1] : nullptr})), 0, 1), 1, -1)};
    }));
    EXPECT_EQ(model.only("LSTM").output()->is_used(), has_lengths);
    EXPECT_TRUE(model.agrees(1));
  }
}

// h' = tanh(step(h, slice) + h.R)
Optimized simple_loop(const std::function<Value*(Builder&, Value*)>& before,
                      const std::function<Value*(Builder&, Value*, Value*)>& step) {
  return Optimized(make_model({kSequence, f32({kBatch, 4})}, [&](Builder& outer, const Values& in) {
    return build_loop(outer, {.carried = {in[1]}, .sliced = {{before(outer, in[0])}}},
                      [&](Builder& b, const LoopArguments& given) {
                        Value* h = given.carried[0];
                        h = b.op("Tanh",
                                 {add(b, step(b, h, given.sliced[0]), b.op("MatMul", {h, weights(b, {4, 4})}))});
                        return LoopResults{nullptr, {h}, {h}};
                      })
        .outputs();
  }));
}

TEST(Recurrences, AProjectionBeforeTheLoopBecomesTheInputWeights) {
  const Optimized model =
      simple_loop([](Builder& b, Value* x) { return add(b, b.op("MatMul", {x, weights(b, {6, 4})}), weights(b, {4})); },
                  [](Builder& b, Value*, Value* x) { return mul(b, x, 0.5); });
  EXPECT_EQ(model.only("RNN").input(kRecurrentX), model.after.graph->param(0));
  EXPECT_TRUE(model.agrees());
}

TEST(Recurrences, StatesPackedIntoOneTensorComeApart) {
  const Optimized model(make_model({kSequence, kLengths, f32({kBatch, 8})}, [](Builder& outer, const Values& in) {
    return build_loop(outer, {.carried = {in[2]}, .sliced = {{in[0]}}},
                      [&](Builder& b, const LoopArguments& given) {
                        Values states = split_evenly(b, given.carried[0], 1, 2);
                        Value* x = given.sliced[0];
                        for (Value*& h : states) {
                          Value* joint = concat(b, {x, h}, 1);
                          x = h = b.op("Tanh", {b.op("MatMul", {joint, weights(b, {joint->dims()[1].value(), 4})})});
                        }
                        Value* is_taken = b.op("Less", {cast(b, given.index, DType::i32), unsqueeze(b, in[1], {1})});
                        return LoopResults{nullptr, {where(b, is_taken, concat(b, states, 1), given.carried[0])}};
                      })
        .outputs();
  }));
  EXPECT_EQ(model.count("RNN"), 2);
  EXPECT_EQ(model.count("Loop"), 0);
  EXPECT_TRUE(model.agrees());
}

TEST(Recurrences, StepsCutFromRowsOfPixelsAreRolledUp) {
  const Optimized model(make_model({f32({kBatch, 15})}, [](Builder& b, const Values& in) {
    Value* h = fill_like(b, slice(b, in[0], 1, 0, 4), 0);
    for (Value* x : split_evenly(b, in[0], 1, 5))
      h = b.op("Relu", {b.op("MatMul", {concat(b, {x, h}, 1), weights(b, {7, 4})})});
    return Values{h};
  }));
  EXPECT_EQ(model.ops, (OpCounts{{"Reshape", 1}, {"Transpose", 1}, {"RNN", 1}, {"Squeeze", 1}}));
  EXPECT_TRUE(model.agrees());
}

TEST(Recurrences, ALoopThatFeedsItsOutputBackSaysSo) {
  const Optimized model =
      simple_loop([](Builder&, Value* x) { return x; },
                  [](Builder& b, Value* h, Value* x) {
                    Value* token = b.op("ArgMax", {h}, {{"axis", 1}});
                    return b.op("MatMul", {add(b, x, gather(b, weights(b, {4, 6}), token, 0)), weights(b, {6, 4})});
                  });
  EXPECT_THAT(model.remarks(), HasSubstr("fed back"));
  EXPECT_TRUE(model.agrees());
}

}  // namespace
}  // namespace treadle::core::test
