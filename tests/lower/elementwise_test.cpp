#include <random>

#include "lower/lowered.h"
#include "ops/control_flow.h"

namespace treadle::core::test {
namespace {

void group_all(Graph& graph) {
  lower::group_elementwise(graph, [](const Node&) { return true; });
}

TEST(Groups, HoldAWholeCellAndItsSlices) {
  Counts ops = check_lowering(
      {random_tensor({3, 20}, 1), random_tensor({3, 5}, 2)},
      [](Builder& b, const Values& x) -> Values {
        const auto gate = [&](const char* op, int64_t begin, int64_t end) {
          return b.op(op, {slice(b, x[0], 1, begin, end)});
        };
        Value* c = add(b, mul(b, add(b, gate("Sigmoid", 0, 5), 1), x[1]),
                       mul(b, gate("Sigmoid", 5, 10), gate("Tanh", 10, 15)));
        return {mul(b, gate("Sigmoid", -5, kOpenEnd), b.op("Tanh", {c})), c};
      },
      group_all);
  ops.erase("Const");
  EXPECT_EQ(ops, (Counts{{"Elementwise", 1}}));
}

TEST(Groups, LeaveSlicesThatAreNoRangeOfTheLastAxis) {
  Counts ops = check_lowering(
      {random_tensor({3, 4, 6}, 1)},
      [](Builder& b, const Values& x) -> Values {
        Value* shared = slice(b, x[0], 2, 0, 3);
        return {add(b, slice(b, x[0], 2, 0, 6, 2), shared), b.op("Abs", {slice(b, x[0], 1, 0, 2)}), shared};
      },
      group_all);
  EXPECT_EQ(ops["Slice"], 3);
}

TEST(Groups, DoNotRepeatWorkOrEncloseOtherOps) {
  Counts ops = check_lowering(
      {random_tensor({3, 4}, 1), random_tensor({3, 1}, 2)},
      [](Builder& b, const Values& x) -> Values {
        Value* y = mul(b, x[0], b.op("Exp", {x[1]}));
        return {sub(b, y, b.op("Softmax", {y}, {{"axis", 1}}))};
      },
      group_all);
  EXPECT_EQ(ops["Elementwise"], 3);
}

TEST(Groups, LeaveSizesAndWhatTheBackEndRefuses) {
  const auto lowering = [](Graph& graph) {
    lower::group_elementwise(graph, [](const Node& node) { return !node.is(op::Sin); });
  };
  Counts ops = check_lowering(
      {random_tensor({3, 4}, 1)},
      [](Builder& b, const Values& x) -> Values {
        return {b.op("Sin", {b.op("Abs", {x[0]})}), mul(b, cast(b, shape_of(b, x[0]), DType::f32), 0.5)};
      },
      lowering);
  for (const char* op : {"Elementwise", "Sin", "Mul", "Cast"}) EXPECT_EQ(ops[op], 1) << op;
}

TEST(Groups, ComputeRandomGraphs) {
  const std::vector<Tensor> inputs{random_tensor({3, 4}, 1), random_tensor({3, 1}, 2), random_tensor({3, 3, 4}, 3)};
  for (int trial = 0; trial < 40; ++trial) {
    std::mt19937 random(trial);
    Counts ops = check_lowering(
        inputs,
        [&](Builder& b, const Values& x) {
          Values values{x[0], x[1], slice(b, x[2], 2, 1, 2)};
          const auto any = [&] { return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 6)]; };
          for (int step = 0; step < 50; ++step) {
            Value *p = any(), *q = any();
            switch (random() % 7) {
              case 0: values.push_back(b.op("Tanh", {p})); break;
              case 1: values.push_back(mul(b, p, b.constant(floats({1, 1, 1}, {0.5})))); break;
              case 2: values.push_back(where(b, b.op("Less", {p, q}), q, scalar_like(b, p, 0.25))); break;
              case 3: values.push_back(reduce(b, "ReduceMax", p, {-1}, true)); break;
              default: values.push_back(sub(b, p, q));
            }
          }
          return Values{values.back(), any(), any()};
        },
        group_all);
    EXPECT_EQ(ops["Tanh"] + ops["Mul"] + ops["Where"] + ops["Less"] + ops["Sub"], 0);
  }
}

TEST(Widen, CastsOnlyAtThePorts) {
  const auto lowering = [](Graph& graph) {
    lower::widen(graph);
    for (const Node* node : graph.nodes()) {
      if (!node->is(op::Cast)) {
        EXPECT_NE(node->output()->dtype(), DType::f16) << node->label();
      }
    }
  };
  Counts ops = check_lowering(
      {random_tensor({2, 3, 4, 4}, 1, DType::f16)},
      [](Builder& outer, const Values& x) {
        const auto body = [](Builder& b, const LoopArguments& in) {
          return LoopResults{.carried = {mul(b, conv(b, in.carried[0], {3, 3, 1, 1}), 0.5)}};
        };
        return build_loop(outer, {.count = outer.integer(2), .carried = x}, body).outputs();
      },
      lowering);
  EXPECT_EQ(ops["Cast"], 2);
}

TEST(Widen, KeepsTheRoundingThatAModelAsksFor) {
  Counts ops = check_lowering(
      {random_tensor({2, 30}, 1)},
      [](Builder& b, const Values& x) -> Values {
        return {sub(b, cast(b, cast(b, x[0], DType::bf16), DType::f32), x[0])};
      },
      lower::widen);
  EXPECT_GE(ops["Cast"], 2);
}

}  // namespace
}  // namespace treadle::core::test
