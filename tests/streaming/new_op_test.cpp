// An op that no pass has heard of streams, leaves loops and lets transposes through, by its axis rule alone.
#include <algorithm>

#include "ir/inference.h"
#include "ir/operands.h"
#include "lower/lower.h"
#include "ops/axis_mapping.h"
#include "ops/control_flow.h"
#include "ops/lanes.h"
#include "passes/optimize.h"
#include "streaming/rows.h"
#include "streaming/streamed.h"

namespace treadle::core::test {
namespace {

constexpr OpHandle kSpread{"Spread"};

// Spread(x){axis}: the largest less the smallest of each element, the two before it and the one after.
void run_spread(Operands& op) {
  const Lanes lanes(op.in(0).shape, op.attrs().integer("axis"));
  for (int64_t lane = 0; lane < lanes.count; ++lane) {
    for (int64_t i = 0; i < lanes.size; ++i) {
      std::vector<double> near;
      for (int64_t k = std::max<int64_t>(i - 2, 0); k < std::min(i + 2, lanes.size); ++k)
        near.push_back(op.in(0).get(lanes.offset(lane, k)));
      op.out().set(lanes.offset(lane, i), std::ranges::max(near) - std::ranges::min(near));
    }
  }
}

void map_spread_axes(AxisMapping& mapping) {
  const WindowAxis window{.size = 4, .pad_begin = 2, .pad_end = 1};
  mapping.pass_except({mapping.axis_attribute("axis")}, {.kind = AxisFlow::kWindow, .window = window});
  mapping.layouts = AxisMapping::Layouts::any;
}

const OpRegistration kOps{OpDef{.name = kSpread,
                                .attrs = {{"axis", -1}},
                                .infer = [](Inference& in) { in.set(in.in(0).without_value()); },
                                .reference = run_spread,
                                .map_axes = map_spread_axes}};

const Tensor kX = random_tensor({2, kChannels, 9}, 1);

Model spread_over_time() {
  return series_model([](Builder& b, Value* x) { return b.op(kSpread, {x}); });
}

TEST(NewOp, Streams) {
  const treadle::Engine engine = engine_of(spread_over_time());
  treadle::Stream stream = engine.stream();
  EXPECT_EQ(stream.delay(), 1);
  std::vector<Tensor> parts;
  for (const auto& [begin, end] : {std::pair(0, 1), {1, 2}, {2, 6}, {6, 7}, {7, 9}}) {
    const treadle::Tensor chunk = api::to_public(part_of(kX, {0, 1}, begin, end));
    parts.push_back(copy_of(stream.run({&chunk, 1})[0]));
  }
  parts.push_back(copy_of(stream.flush()[0]));
  EXPECT_TRUE(is_close(joined_steps(parts), run_whole(engine, kX)));
}

TEST(NewOp, HasRowsThatAreApart) {
  EXPECT_EQ(streaming::find_row_axes(*spread_over_time().graph).outputs, std::vector{0});
}

TEST(NewOp, IsBatchedOutOfALoop) {
  const Model looped = series_model([](Builder& b, Value* x) {
    const auto body = [](Builder& inner, const LoopArguments& step) {
      return LoopResults{.stacked = {inner.op(kSpread, {step.sliced[0]}, {{"axis", 0}})}};
    };
    return build_loop(b, {.sliced = {{x}}}, body).output();
  });
  Model batched = looped.clone();
  optimize(batched);
  EXPECT_FALSE(count_ops(*batched.graph).contains("Loop"));
  EXPECT_TRUE(are_close(run(batched, {kX}), run(looped, {kX})));
}

TEST(NewOp, LetsTransposesMeet) {
  const Model model = series_model([](Builder& b, Value* x) {
    return transpose(b, b.op(kSpread, {transpose(b, x, {2, 0, 1})}, {{"axis", 0}}), {1, 2, 0});
  });
  Model sunk = model.clone();
  lower::fuse_gemms(*sunk.graph);
  EXPECT_FALSE(count_ops(*sunk.graph).contains("Transpose"));
  EXPECT_TRUE(are_close(run(sunk, {kX}), run(model, {kX})));
}

}  // namespace
}  // namespace treadle::core::test
