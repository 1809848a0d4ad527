// The ops that reshape, slice, pad and index, and the compositions made of them.

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "ops/compose.h"
#include "support/models.h"

namespace treadle::core::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using Body = std::function<Value*(Builder&, Value*)>;

Tensor counting(const Shape& shape) {
  Ints values(shape.count());
  std::iota(values.begin(), values.end(), 0);
  return integers(shape, values);
}

Model model_of(const Type& input, const Body& body) {
  return make_model({input}, [&](Builder& b, const Values& x) { return Values{body(b, x[0])}; });
}

Type type_of(const Dims& input, const Body& body) {
  return model_of({DType::f32, input}, body).graph->results()[0]->type;
}

// Also checks that dynamic dimensions, fixed sizes and folding a constant all give the same.
Tensor compute(const Tensor& x, const Body& body) {
  const Tensor result = run(model_of(free_type(x), body), {x})[0];
  EXPECT_TRUE(is_close(run(model_of({x.dtype, to_dims(x.shape)}, body), {x})[0], result));
  EXPECT_TRUE(is_close(run(model_of(free_type(x), [&](Builder& b, Value*) { return body(b, b.constant(x)); }), {x})[0],
                       result));
  return result;
}

std::string error_for(const Shape& shape, const Body& body) {
  return error_of([&] { compute(counting(shape), body); });
}

Ints expected_slice(int64_t size, int64_t start, int64_t end, int64_t step) {
  const int64_t last = step > 0 ? size : size - 1;
  start = std::min(std::max<int64_t>(start < 0 ? start + size : start, 0), last);
  end = std::min(std::max<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1), last);
  Ints picked;
  for (int64_t i = start; step > 0 ? i < end : i > end; i += step) picked.push_back(i);
  return picked;
}

TEST(Slice, EveryKindOfBoundOnAFreeSize) {
  const Ints bounds{-kOpenEnd - 1, -4, -1, 0, 2, 5, kOpenEnd};
  for (const int64_t start : bounds)
    for (const int64_t end : bounds)
      for (const int64_t step : {-2, -1, 1, 3}) {
        const Model model = model_of({DType::i64, {Dim::symbol()}},
                                     [&](Builder& b, Value* x) { return slice(b, x, 0, start, end, step); });
        for (const int64_t size : {0, 1, 3, 6})
          ASSERT_EQ(run(model, {counting({size})})[0].ints(), expected_slice(size, start, end, step))
              << size << " [" << start << ":" << end << ":" << step << "]";
      }
}

TEST(Slice, ABoundMayChangeSignWithTheSize) {
  const Body all_but_three = [](Builder& b, Value* x) {
    return slice_between(b, x, 0, b.integer(0), sub(b, axis_size(b, x, 0), 3.0));
  };
  for (const int64_t size : {0, 2, 3, 5})
    EXPECT_EQ(compute(counting({size}), all_but_three).ints(), expected_slice(size, 0, size - 3, 1));
}

TEST(Slice, OpenEndsGivePlainExpressions) {
  const Dim n = Dim::symbol("n");
  const auto size = [&](int64_t start, int64_t end, int64_t step) {
    return type_of({n}, [&](Builder& b, Value* x) { return slice(b, x, 0, start, end, step); }).dim(0);
  };
  EXPECT_EQ(size(0, kMaxDimension, 1), n);
  EXPECT_EQ(size(-1, -kOpenEnd, -1), n);
  EXPECT_EQ(size(1, kOpenEnd, 1), size(0, -1, 1));
  EXPECT_EQ(size(-3, kOpenEnd, 1), min(n, 3));
  EXPECT_EQ(size(0, kOpenEnd, 2), ceil_div(n, 2));
}

TEST(Reshape, TheInferredSizeCancelsCommonFactors) {
  const Dim n = Dim::symbol("n"), t = floor_div(Dim::symbol("w"), 4) + 1;
  const Body heads = [](Builder& b, Value* x) {
    return reshape(b, x, int_vector(b, {axis_size(b, x, 1), axis_size(b, x, 0), b.ints({4, -1})}));
  };
  EXPECT_EQ(type_of({n, t, 24}, heads).dims(), (Dims{t, n, 4, 6}));
  EXPECT_EQ(compute(counting({0, 2, 24}), heads).shape, (Shape{2, 0, 4, 6}));
}

TEST(Reshape, BadTargetsAreExplained) {
  const auto error = [](const Ints& target) {
    return error_for({2, 6}, [&](Builder& b, Value* x) { return reshape(b, x, target); });
  };
  EXPECT_THAT(error({-1, -1, 1, 4}), HasSubstr("[-1, -1, 1, 4] has two inferred sizes"));
  EXPECT_THAT(error({-1, 5}), HasSubstr("do not divide"));
  EXPECT_THAT(error({3, 5}), HasSubstr("as many elements"));
  EXPECT_THAT(error({-3, -4}), HasSubstr("negative"));
}

TEST(Contents, PassThroughEveryRearrangement) {
  const Dim n = Dim::symbol("n"), m = Dim::symbol("m");
  const Type result = type_of({n, m, 3}, [](Builder& b, Value* x) {
    Value* table = stack(b, {shape_of(b, x), reverse(b, shape_of(b, x), 0)}, 1);  // n 3, m m, 3 n
    Value* picked = gather(b, transpose(b, table, {1, 0}), b.ints({-1, 1}), 1);   // 3 m, n m
    Value* tiled = b.op("Tile", {element(b, picked, 0, 1), b.ints({2})});
    return concat(b, {tiled, expand(b, slice(b, reshape(b, picked, Ints{-1}), 0, 0, 1), b.ints({2}))}, 0);
  });
  EXPECT_EQ(result.contents, (Dims{n, m, n, m, 3, 3}));
}

TEST(Squeeze, AFreeSizeHidesTheRankUntilTheRun) {
  const Body all = [](Builder& b, Value* x) { return b.op("Squeeze", {x}); };
  EXPECT_FALSE(type_of({Dim::symbol(), 2}, all).has_rank());
  EXPECT_EQ(compute(counting({1, 2, 1}), all).shape, Shape{2});
  EXPECT_THAT(error_for({2, 3}, [](Builder& b, Value* x) { return squeeze(b, x, {0}); }), HasSubstr("size of 1"));
}

TEST(Pad, ModesRepeatAndCroppingComesFirst) {
  const auto padded = [](const char* mode, int64_t before, int64_t after) {
    return compute(counting({3}),
                   [&](Builder& b, Value* x) {
                     return b.op("Pad", {x, b.ints({before, after}), b.integer(9)}, {{"mode", mode}});
                   })
        .ints();
  };
  EXPECT_THAT(padded("constant", -1, 2), ElementsAre(1, 2, 9, 9));
  EXPECT_THAT(padded("constant", -4, 3), ElementsAre(9, 9));
  EXPECT_THAT(padded("edge", 2, -1), ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(padded("reflect", 5, 1), ElementsAre(1, 0, 1, 2, 1, 0, 1, 2, 1));
  EXPECT_THAT(padded("symmetric", 4, 1), ElementsAre(2, 2, 1, 0, 0, 1, 2, 2));
  EXPECT_THAT(padded("wrap", -1, 3), ElementsAre(1, 2, 1, 2, 1));
  EXPECT_THAT(error_of([&] { padded("edge", -3, 1); }), HasSubstr("nothing to pad with"));
}

TEST(Gather, BatchAxesCorrespond) {
  const Tensor picked = compute(counting({2, 2, 3}), [](Builder& b, Value* x) {
    return b.op("Gather", {x, b.constant(integers({2, 1}, {-1, 0}))}, {{"axis", 2}, {"batch_dims", 1}});
  });
  EXPECT_TRUE(is_close(picked, integers({2, 2, 1}, {2, 5, 6, 9})));
}

TEST(Indexing, AnIndexOutOfRangeIsAnError) {
  for (const int64_t index : {3, -4}) {
    const auto indices = [&](Builder& b) { return b.constant(integers({1, 1}, {index})); };
    for (const char* op : {"Gather", "GatherElements", "GatherND"})
      EXPECT_THAT(error_for({3, 1}, [&](Builder& b, Value* x) { return b.op(op, {x, indices(b)}); }),
                  HasSubstr("out of range"))
          << op;
    for (const char* op : {"ScatterElements", "ScatterND"})
      EXPECT_THAT(error_for({3, 1}, [&](Builder& b, Value* x) { return b.op(op, {x, indices(b), indices(b)}); }),
                  HasSubstr("out of range"))
          << op;
  }
}

TEST(Scatter, RepeatedIndicesAccumulate) {
  const Tensor sums = compute(counting({2, 2}), [](Builder& b, Value* x) {
    return b.op("ScatterND", {x, b.constant(integers({2, 1}, {1, -1})), x}, {{"reduction", "add"}});
  });
  EXPECT_THAT(sums.ints(), ElementsAre(0, 1, 4, 7));
}

TEST(Compose, SplitsKeepOrderAndFindTheRest) {
  const auto piece = [](int index) {
    return compute(counting({6}), [&](Builder& b, Value* x) { return split(b, x, 0, b.ints({1, -1, 2}), 3)[index]; })
        .ints();
  };
  EXPECT_THAT(piece(1), ElementsAre(1, 2, 3));
  EXPECT_THAT(piece(2), ElementsAre(4, 5));
  EXPECT_THAT(compute(counting({7}), [](Builder& b, Value* x) { return split_evenly(b, x, 0, 3)[2]; }).ints(),
              ElementsAre(6));
}

TEST(Compose, DepthToSpaceUndoesSpaceToDepth) {
  const Tensor x = counting({2, 3, 4, 6});
  for (const BlockOrder order : {BlockOrder::channel_last, BlockOrder::channel_first})
    EXPECT_TRUE(is_close(
        compute(x, [&](Builder& b, Value* v) { return depth_to_space(b, space_to_depth(b, v, 2, order), 2, order); }),
        x));
}

TEST(Compose, EinsumTakesTracesAndRefusesBadEquations) {
  const auto sum = [](const char* equation) -> Body {
    return [=](Builder& b, Value* x) { return einsum(b, equation, {x}); };
  };
  EXPECT_THAT(compute(counting({3, 3}), sum("ii")).ints(), ElementsAre(12));
  EXPECT_THAT(compute(counting({2, 2}), sum("ba")).ints(), ElementsAreArray({0, 2, 1, 3}));
  EXPECT_THAT(error_for({2, 3}, sum("ijk")), HasSubstr("does not fit"));
  EXPECT_THAT(error_for({2, 3}, sum("ij->k")), HasSubstr("in no operand"));
  EXPECT_THAT(error_for({2, 3}, sum("i,j")), HasSubstr("one term for each"));
}

}  // namespace
}  // namespace treadle::core::test
