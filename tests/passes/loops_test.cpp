#include <gmock/gmock.h>

#include "ops/control_flow.h"
#include "passes/optimized.h"

namespace treadle::core::test {
namespace {

const Type kSequence = f32({kSteps, kBatch, 4}), kNumber(DType::i64, {});

Value* first_state(Builder& b, Value* x) { return fill(b, axis_sizes(b, x, 1), DType::f32, 0.5); }
// No cell, so that the loop stays.
Value* mix(Builder& b, Value* h, Value* x) { return b.op("Sin", {mul(b, add(b, h, 1), x)}); }

OpCounts body_ops(const Optimized& model) {
  OpCounts ops = count_ops(model.only("Loop").region());
  ops.erase("Const");
  return ops;
}

const OpCounts kJustMix{{"Add", 1}, {"Mul", 1}, {"Sin", 1}};

using Check = std::function<Value*(Builder&, Value* i, Value* n)>;

// Outputs the counter after each iteration, and at the end.
Optimized counting_loop(int64_t step, const Check& test, bool tests_first) {
  return Optimized(make_model({kNumber, kNumber}, [&](Builder& outer, const Values& in) {
    LoopPorts ports{.condition = tests_first ? test(outer, in[0], in[1]) : nullptr,
                    .carried = {in[0], outer.scalar(DType::f32, 1)}};
    return build_loop(outer, ports,
                      [&](Builder& b, const LoopArguments& given) {
                        Value* i = add(b, given.carried[0], b.integer(step));
                        return LoopResults{test(b, i, in[1]), {i, b.op("Cos", {given.carried[1]})}, {i}};
                      })
        .outputs();
  }));
}

testing::AssertionResult agrees_on_all_bounds(const Optimized& model) {
  for (const int64_t start : {-3, 0, 4})
    for (const int64_t bound : {-5, 0, 1, 4, 9})
      if (auto result = model.agrees_on({integers({}, {start}), integers({}, {bound})}); !result)
        return result << "from " << start << " to " << bound;
  return testing::AssertionSuccess();
}

TEST(LoopCounts, BoundsOnACounterBecomeTheCount) {
  const std::pair<int64_t, Check> tests[] = {
      {1, [](Builder& b, Value* i, Value* n) { return b.op("Less", {i, n}); }},
      {3, [](Builder& b, Value* i, Value* n) { return b.op("LessOrEqual", {i, n}); }},
      {-2, [](Builder& b, Value* i, Value* n) { return b.op("Not", {b.op("Less", {i, n})}); }},
      {1, [](Builder& b, Value* i, Value* n) { return b.op("Less", {mul(b, i, 2), add(b, n, 3)}); }},
      {1,
       [](Builder& b, Value* i, Value* n) { return b.op("Less", {cast(b, i, DType::f32), cast(b, n, DType::f32)}); }},
      {2, [](Builder& b, Value* i, Value* n) {
         return b.op("And", {b.op("Less", {i, n}), b.op("Less", {i, b.integer(6)})});
       }}};
  for (const auto& [step, test] : tests) {
    for (const bool tests_first : {true, false}) {
      const Optimized model = counting_loop(step, test, tests_first);
      const LoopPorts ports = LoopPorts::of(model.only("Loop"));
      EXPECT_TRUE(ports.count && !ports.condition && model.only("Loop").region().results()[0]->constant());
      EXPECT_EQ(ports.carried.size(), 1U);
      EXPECT_TRUE(agrees_on_all_bounds(model));
    }
  }
}

TEST(LoopCounts, OtherConditionsStay) {
  const Check fractional = [](Builder& b, Value* i, Value*) {
    return b.op("Less", {cast(b, i, DType::f32), b.scalar(DType::f32, 2.5)});
  };
  const Check quadratic = [](Builder& b, Value* i, Value* n) { return b.op("Less", {mul(b, i, i), n}); };
  for (const Check& test : {fractional, quadratic}) {
    const Optimized model = counting_loop(1, test, true);
    EXPECT_EQ(model.fired.at("count_by_condition"), 0);
    EXPECT_THAT(model.remarks(), testing::HasSubstr("stops on a condition"));
    EXPECT_TRUE(agrees_on_all_bounds(model));
  }
}

TEST(LoopCounts, TheLargestBoundDoesNotOverflow) {
  const Optimized model = counting_loop(
      1,
      [](Builder& b, Value* i, Value* n) {
        return b.op("And", {b.op("LessOrEqual", {i, n}), b.op("Less", {i, b.integer(3)})});
      },
      true);
  EXPECT_TRUE(model.agrees_on({integers({}, {-2}), integers({}, {kOpenEnd})}));
}

using Step = std::function<Value*(Builder&, Value* x, Value* index)>;

// h = mix(h, step), for as many iterations as x has steps.
Model folding_loop(const Type& input, const Step& step) {
  return make_model({input}, [&](Builder& outer, const Values& in) {
    LoopPorts ports{.count = axis_size(outer, in[0], 0), .carried = {first_state(outer, in[0])}};
    return build_loop(outer, ports,
                      [&](Builder& b, const LoopArguments& given) {
                        return LoopResults{nullptr, {mix(b, given.carried[0], step(b, in[0], given.index))}};
                      })
        .outputs();
  });
}

TEST(LoopRaising, ReadsAtTheIndexBecomeSlicedPorts) {
  const Step reads[] = {
      [](Builder& b, Value* x, Value* i) { return gather(b, x, sub(b, b.integer(-1), i), 0); },
      [](Builder& b, Value* x, Value* i) { return gather(b, x, sub(b, sub(b, axis_size(b, x, 0), 1), i), 0); },
      [](Builder& b, Value* x, Value* i) { return squeeze(b, slice_between(b, x, 0, i, add(b, i, 1)), {0}); },
      [](Builder& b, Value* x, Value* i) { return squeeze(b, gather(b, x, unsqueeze(b, i, {0}), 0), {0}); },
      [](Builder& b, Value* x, Value* i) {
        return add(b, gather(b, x, i, 0), gather(b, x, cast(b, i, DType::i32), 0));
      }};
  for (const Step& read : reads) {
    const Optimized model(folding_loop(kSequence, read));
    EXPECT_EQ(body_ops(model), kJustMix);
    EXPECT_EQ(LoopPorts::of(model.only("Loop")).sliced.size(), 1U);
    EXPECT_TRUE(model.agrees());
  }
}

TEST(LoopRaising, AReadPastTheEndStillFails) {
  const Optimized model(
      folding_loop(kSequence, [](Builder& b, Value* x, Value* i) { return gather(b, x, add(b, i, 1), 0); }));
  EXPECT_EQ(model.fired.at("raise_reads"), 1);
  EXPECT_NE(error_of([&] { run(model.after, inputs_for(model.after, 3, 2)); }), "no error");
}

// How a loop collects its steps.
struct Collector {
  Value* (*start)(Builder&, Value* x);
  Value* (*add)(Builder&, Value* all, Value* index, Value* steps, Value* h);
};

Value* new_list(Builder& b, Value* count) { return b.op("ListNew", {count}, {{"dtype", DType::f32}}); }

Optimized collecting_loop(const Collector& collector) {
  return Optimized(make_model({kSequence}, [&](Builder& outer, const Values& in) {
    Value* steps = axis_size(outer, in[0], 0);
    LoopPorts ports{.carried = {first_state(outer, in[0]), collector.start(outer, in[0])}, .sliced = {{in[0]}}};
    Value* all = build_loop(outer, ports, [&](Builder& b, const LoopArguments& given) {
                   Value* h = mix(b, given.carried[0], given.sliced[0]);
                   return LoopResults{nullptr, {h, collector.add(b, given.carried[1], given.index, steps, h)}};
                 }).output(1);
    return Values{all->type.is_list ? outer.op("ListStack", {all}) : all};
  }));
}

TEST(LoopRaising, WritesAtTheIndexBecomeStackedPorts) {
  const Collector collectors[] = {
      {[](Builder& b, Value* x) { return new_list(b, add(b, axis_size(b, x, 0), 2)); },
       [](Builder& b, Value* all, Value* i, Value*, Value* h) { return b.op("ListSet", {all, i, h}); }},
      {[](Builder& b, Value* x) { return new_list(b, axis_size(b, x, 0)); },
       [](Builder& b, Value* all, Value* i, Value* n, Value* h) {
         return b.op("ListSet", {all, sub(b, sub(b, n, 1), i), h});
       }},
      {[](Builder& b, Value*) { return new_list(b, b.integer(3)); },
       [](Builder& b, Value* all, Value* i, Value*, Value* h) {
         return b.op("ListSet", {all, i, h}, {{"grow", true}});
       }},
      {[](Builder& b, Value*) { return new_list(b, b.integer(1)); },
       [](Builder& b, Value* all, Value*, Value*, Value* h) { return b.op("ListSet", {all, b.integer(0), h}); }},
      {[](Builder& b, Value* x) { return b.op("ListInsert", {new_list(b, b.integer(0)), first_state(b, x)}); },
       [](Builder& b, Value* all, Value*, Value*, Value* h) { return b.op("ListInsert", {all, h}); }},
      {first_state, [](Builder& b, Value* all, Value*, Value*, Value* h) { return concat(b, {all, h}, 1); }},
      {[](Builder& b, Value* x) { return fill_like(b, x, 0); },
       [](Builder& b, Value* all, Value* i, Value*, Value* h) {
         return b.op("ScatterND", {all, reshape(b, i, Ints{1, 1}), unsqueeze(b, h, {0})});
       }},
      {[](Builder& b, Value* x) { return fill_like(b, x, 0); },
       [](Builder& b, Value* all, Value* i, Value* n, Value* h) {
         return b.op("ScatterND", {all, reshape(b, sub(b, sub(b, n, 1), i), Ints{1}), h});
       }}};
  for (const Collector& collector : collectors) {
    SCOPED_TRACE(&collector - collectors);
    const Optimized model = collecting_loop(collector);
    EXPECT_EQ(body_ops(model), kJustMix);
    for (const auto& [name, count] : model.ops) EXPECT_FALSE(name.starts_with("List")) << name;
    EXPECT_TRUE(model.agrees());
  }
}

TEST(LoopRaising, AListThatGrowsAtTheFrontStays) {
  const Optimized model = collecting_loop(
      {[](Builder& b, Value*) { return new_list(b, b.integer(0)); },
       [](Builder& b, Value* all, Value*, Value*, Value* h) { return b.op("ListInsert", {all, h, b.integer(0)}); }});
  EXPECT_EQ(model.fired.at("raise_writes"), 0);
  EXPECT_TRUE(model.agrees());
}

TEST(Hoisting, WorkOnSlicesAndInvariantsLeavesTheLoop) {
  const Step steps[] = {
      [](Builder& b, Value* x, Value* i) { return add(b, gather(b, x, i, 0), b.op("Exp", {first_state(b, x)})); },
      [](Builder& b, Value* x, Value* i) {
        Value* step = gather(b, x, i, 0);
        return b.op("Softmax", {b.op("MatMul", {concat(b, {step, first_state(b, x)}, 1), weights(b, {8, 4})})},
                    {{"axis", 0}});
      },
      [](Builder& b, Value* x, Value* i) {
        Value* step = swap_axes(b, gather(b, x, i, 0), 0, 1);
        return swap_axes(b, sub(b, reverse(b, step, 0), reduce(b, "ReduceMax", step, {0}, false)), 0, 1);
      },
      [](Builder& b, Value* x, Value* i) {
        Value* image = reshape(b, gather(b, x, i, 0), Ints{-1, 1, 2, 2});
        return reshape(b, b.op("Conv", {image, weights(b, {4, 1, 2, 2})}), Ints{-1, 4});
      }};
  for (const Step& step : steps) {
    SCOPED_TRACE(&step - steps);
    const Optimized model(folding_loop(kSequence, step));
    EXPECT_EQ(body_ops(model), kJustMix);
    EXPECT_TRUE(model.agrees());
  }
}

TEST(Hoisting, WhatCouldFailStaysInALoopThatMayNotRun) {
  const Optimized model(folding_loop(kSequence, [](Builder& b, Value* x, Value*) { return element(b, x, 0, 0); }));
  EXPECT_EQ(body_ops(model).count("Gather"), 1U);
  EXPECT_TRUE(model.agrees());
}

TEST(Hoisting, TheInputsPartOfAJointProductLeavesTheLoop) {
  const Optimized model(make_model({kSequence}, [](Builder& outer, const Values& in) {
    return build_loop(outer, {.carried = {first_state(outer, in[0])}, .sliced = {{in[0], true}}},
                      [](Builder& b, const LoopArguments& given) {
                        Value* joint = concat(b, {given.carried[0], given.sliced[0]}, 1);
                        return LoopResults{nullptr, {b.op("LayerNorm", {b.op("MatMul", {joint, weights(b, {8, 4})})})}};
                      })
        .outputs();
  }));
  EXPECT_EQ(body_ops(model), (OpCounts{{"MatMul", 1}, {"Add", 1}, {"LayerNorm", 1}}));
  EXPECT_TRUE(model.agrees());
}

TEST(Hoisting, AMaskMadeFromLengthsLeavesTheLoop) {
  const Optimized model(make_model({kSequence, Type(DType::i64, {kBatch})}, [](Builder& outer, const Values& in) {
    return build_loop(outer, {.carried = {first_state(outer, in[0])}, .sliced = {{in[0]}}},
                      [&](Builder& b, const LoopArguments& given) {
                        Value *h = given.carried[0], *is_taken = unsqueeze(b, b.op("Less", {given.index, in[1]}), {1});
                        return LoopResults{nullptr, {where(b, is_taken, mix(b, h, given.sliced[0]), h)}};
                      })
        .outputs();
  }));
  EXPECT_EQ(body_ops(model), (OpCounts{{"Add", 1}, {"Mul", 1}, {"Sin", 1}, {"Where", 1}}));
  EXPECT_TRUE(model.agrees());
}

TEST(Hoisting, ALoopWithoutStateVanishes) {
  const Optimized model(make_model({kSequence}, [](Builder& outer, const Values& in) {
    LoopPorts ports{.carried = {first_state(outer, in[0])},
                    .sliced = {{in[0]}},
                    .stacked = {{add(outer, axis_size(outer, in[0], 0), 2), true}}};
    return build_loop(outer, ports,
                      [](Builder& b, const LoopArguments& given) {
                        Value* y = b.op("Exp", {given.sliced[0]});
                        return LoopResults{nullptr, {y}, {y}};
                      })
        .outputs();
  }));
  EXPECT_EQ(model.count("Loop"), 0);
  EXPECT_TRUE(model.agrees());
}

TEST(Hoisting, ALoopThatResizesEachImageVanishes) {
  const Optimized model(make_model({f32({kSteps, kBatch, 5, 3})}, [](Builder& outer, const Values& in) {
    return build_loop(outer, {.sliced = {{in[0]}}},
                      [](Builder& b, const LoopArguments& given) {
                        Value* image = transpose(b, unsqueeze(b, given.sliced[0], {0}), {0, 3, 1, 2});
                        image = b.op("Resize", {image, nullptr, b.ints({1, 3, 4, 7})}, {{"mode", "linear"}});
                        return LoopResults{.stacked = {squeeze(b, transpose(b, image, {0, 2, 3, 1}), {0})}};
                      })
        .outputs();
  }));
  EXPECT_EQ(model.ops, (OpCounts{{"Transpose", 2}, {"Sizes", 1}, {"Resize", 1}}));
  EXPECT_TRUE(model.agrees());
}

TEST(Hoisting, TheGraphDoesNotGrowWithTheLength) {
  const auto optimized = [](int64_t steps) {
    return Optimized(folding_loop(f32({steps, 64, 4}),
                                  [](Builder& b, Value* x, Value* i) { return b.op("Exp", {gather(b, x, i, 0)}); }));
  };
  const Optimized brief = optimized(2000), lengthy = optimized(200000);
  EXPECT_EQ(brief.fired, lengthy.fired);
  EXPECT_EQ(count_ops(*brief.after.graph), count_ops(*lengthy.after.graph));
}

}  // namespace
}  // namespace treadle::core::test
