// Reductions, normalisations and searches.

#include <cmath>

#include "ops/compose.h"
#include "ops/single_op.h"

namespace treadle::core::test {
namespace {

using testing::HasSubstr;

Tensor axes(const Ints& values) { return integers({std::ssize(values)}, values); }
Tensor grid() { return floats({2, 3}, {1, 5, 5, 4, 2, 6}); }

TEST(Reduce, OverSomeAllOrNoAxes) {
  EXPECT_TRUE(is_close(op_output("ReduceSum", grid(), {axes({0})}), floats({3}, {5, 7, 11})));
  EXPECT_TRUE(is_close(op_output("ReduceProd", grid(), {axes({-1})}, {{"keep_dims", true}}), floats({2, 1}, {25, 48})));
  EXPECT_TRUE(is_close(op_output("ReduceMax", grid()), floats({}, {6})));
  EXPECT_TRUE(is_close(op_output("ReduceMean", grid(), {axes({})}), grid()));
  EXPECT_THAT(op_error("ReduceSum", grid(), {axes({1, -1})}), HasSubstr("name axis 1 twice"));
}

TEST(Reduce, NothingGivesTheIdentity) {
  const auto of_nothing = [](const char* op, DType dtype) {
    return op_output(op, Tensor(dtype, {2, 0}), {axes({1})}).get(1);
  };
  EXPECT_EQ(of_nothing("ReduceSum", DType::f32), 0);
  EXPECT_EQ(of_nothing("ReduceProd", DType::i32), 1);
  EXPECT_EQ(of_nothing("ReduceMax", DType::f32), -HUGE_VAL);
  EXPECT_EQ(of_nothing("ReduceMin", DType::i8), 127);
  EXPECT_EQ(of_nothing("ReduceMax", DType::boolean), 0);
}

TEST(Reduce, PassesNaNOnAndKeepsIntegersExact) {
  EXPECT_TRUE(std::isnan(op_output("ReduceMin", floats({3}, {1, NAN, 0})).get(0)));
  const int64_t big = int64_t{1} << 60;
  EXPECT_EQ(op_output("ReduceMax", axes({big, big + 1})).get_int(0), big + 1);
  EXPECT_EQ(op_output("ReduceMean", axes({-3, -4})).get_int(0), -3);
}

TEST(Reduce, TakesAxesAtRunTime) {
  const Model model = make_model({free_type(grid()), {DType::i64, {1}}},
                                 [](Builder& b, const Values& x) { return Values{b.op("ReduceMin", x)}; });
  EXPECT_TRUE(is_close(run(model, {grid(), axes({1})})[0], floats({2}, {1, 2})));
}

TEST(Reduce, CarriesSizesThrough) {
  const Dim n = Dim::symbol();
  const Model model = make_model({{DType::f32, {n, 3}}}, [](Builder& b, const Values& x) {
    return Values{b.op("ReduceProd", {shape_of(b, x[0])})};
  });
  EXPECT_EQ(model.graph->results()[0]->type.contents, Dims{n * 3});
}

TEST(ArgMax, FindsTheFirstOrTheLast) {
  EXPECT_TRUE(is_close(op_output("ArgMax", grid(), {}, {{"axis", 1}}), axes({1, 2})));
  EXPECT_TRUE(is_close(op_output("ArgMax", grid(), {}, {{"axis", 1}, {"last", true}}), axes({2, 2})));
  EXPECT_TRUE(is_close(op_output("ArgMin", grid(), {}, {{"keep_dims", true}}), integers({1, 3}, {0, 1, 0})));
  EXPECT_THAT(op_error("ArgMax", floats({0, 2}, {})), HasSubstr("axis 0 is empty"));
}

TEST(Cumulative, RunsEitherWayWithOrWithoutItsOwnElement) {
  const Tensor x = axes({2, 3, 4}), axis = integers({}, {0});
  EXPECT_TRUE(is_close(op_output("CumSum", x, {axis}), axes({2, 5, 9})));
  EXPECT_TRUE(is_close(op_output("CumProd", x, {axis}, {{"exclusive", true}, {"reverse", true}}), axes({12, 4, 1})));
  EXPECT_TRUE(is_close(op_output("CumSum", grid(), {axis}), floats({2, 3}, {1, 5, 5, 5, 7, 11})));
}

TEST(Softmax, SurvivesLargeValuesOnAnyAxis) {
  const Tensor x = floats({2, 2}, {1000, 0, 1000, std::log(3)});
  EXPECT_TRUE(is_close(op_output("Softmax", x, {}, {{"axis", 0}}), floats({2, 2}, {0.5, 0.25, 0.5, 0.75})));
  EXPECT_NEAR(op_output("LogSoftmax", x).get(1), -1000, 1e-3);
}

TEST(LayerNorm, NormalizesTrailingAxesAndBroadcastsItsScale) {
  const Tensor x = floats({2, 2}, {1, 3, -1, 7});
  EXPECT_TRUE(is_close(op_output("LayerNorm", x, {floats({2, 1}, {2, 3}), floats({2}, {0, 10})}, {{"epsilon", 0.0}}),
                       floats({2, 2}, {-2, 12, -3, 13})));
  EXPECT_TRUE(is_close(op_output("LayerNorm", x, {}, {{"axis", 0}, {"rms", true}, {"epsilon", 1.0}}),
                       floats({2, 2}, {0.25, 0.75, -0.25, 1.75})));
  EXPECT_THAT(op_error("LayerNorm", floats({2, 1}, {1, 2}), {floats({2}, {1, 1})}), HasSubstr("does not broadcast"));
}

TEST(LRN, AnEvenWindowReachesForward) {
  const Attrs attrs{{"size", 2}, {"alpha", 2.0}, {"beta", 1.0}, {"bias", 0.0}};
  EXPECT_TRUE(is_close(op_output("LRN", floats({1, 3}, {1, 2, 4}), {}, attrs), floats({1, 3}, {0.2, 0.1, 0.25})));
}

TEST(TopK, IsSortedAndStable) {
  EXPECT_TRUE(are_close(op_outputs("TopK", grid(), {axes({2})}),
                        {floats({2, 2}, {5, 5, 6, 4}), integers({2, 2}, {1, 2, 2, 0})}));
  EXPECT_TRUE(
      is_close(op_output("TopK", grid(), {axes({1})}, {{"axis", 0}, {"largest", false}}), floats({1, 3}, {1, 2, 5})));
  EXPECT_THAT(op_error("TopK", grid(), {axes({4})}), HasSubstr("k is 4 but axis 1 has only 3"));
}

TEST(NonZero, ListsIndicesByAxis) {
  EXPECT_TRUE(is_close(op_output("NonZero", floats({2, 2}, {0, 3, 1, 0})), integers({2, 2}, {0, 1, 1, 0})));
  EXPECT_EQ(op_output("NonZero", floats({2}, {0, 0})).shape, (Shape{1, 0}));
}

TEST(Unique, OfElementsOrOfSlices) {
  EXPECT_TRUE(are_close(op_outputs("Unique", integers({2, 2}, {7, 2, 7, 5}), {}, {{"sorted", false}}),
                        {axes({7, 2, 5}), axes({0, 1, 3}), axes({0, 1, 0, 2}), axes({2, 1, 1})}));
  EXPECT_TRUE(are_close(op_outputs("Unique", integers({2, 3}, {1, 1, 1, 9, 4, 9}), {}, {{"axis", -1}}),
                        {integers({2, 2}, {1, 1, 4, 9}), axes({1, 0}), axes({1, 0, 1}), axes({1, 2})}));
}

TEST(NonMaxSuppression, OnlyKeptBoxesSuppress) {
  // Neighbours overlap by a third, and the last box has its corners swapped.
  const Tensor boxes = floats({1, 3, 4}, {0, 0, 1, 2, 0, 1, 1, 3, 1, 4, 0, 2});
  const Tensor scores = floats({1, 2, 3}, {0.9, 0.8, 0.7, 0.1, 0.8, 0.7});
  const auto kept = [&](int64_t limit, double iou, double score) {
    return op_output("NonMaxSuppression", boxes, {scores, axes({limit}), floats({}, {iou}), floats({}, {score})})
        .ints();
  };
  EXPECT_EQ(kept(9, 0.3, 0), (Ints{0, 0, 0, 0, 0, 2, 0, 1, 1}));
  EXPECT_EQ(kept(2, 1.0 / 3, 0.7), (Ints{0, 0, 0, 0, 0, 1, 0, 1, 1}));
  EXPECT_EQ(kept(0, 0.5, 0), Ints());
}

}  // namespace
}  // namespace treadle::core::test
