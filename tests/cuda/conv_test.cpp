#include <cmath>
#include <cstdlib>
#include <random>

#include "cuda/conv/tiling.h"
#include "cuda/gpu_test.h"
#include "ops/compose.h"
#include "runtime/engine.h"

namespace treadle::core::test {
namespace {

// Weights that keep a layer's output about as large as its input.
Value* weights(Builder& b, const Shape& shape, int64_t depth) {
  return b.constant(
      random_tensor(shape, b.graph().nodes().size(), DType::f32, std::sqrt(3.0 / static_cast<double>(depth))));
}

Value* conv(Builder& b, Value* x, int64_t filters, const Ints& sizes, const Attrs& attrs = {}) {
  const int64_t groups = attrs.find("groups") ? attrs.integer("groups") : 1;
  Shape shape{filters, x->dims()[1].value() / groups};
  for (const int64_t size : sizes) shape.push_back(size);
  return b.op("Conv", {x, weights(b, shape, shape.count() / filters), weights(b, {filters}, 3)}, attrs);
}

Value* dense(Builder& b, Value* x, int64_t columns) {
  const int64_t depth = x->dims().back().value();
  return add(b, b.op("MatMul", {x, weights(b, {depth, columns}, depth)}), weights(b, {columns}, 3));
}

Value* relu(Builder& b, Value* x) { return b.op("Relu", {x}); }
Value* halve(Builder& b, Value* x, const Ints& block) {
  return b.op("MaxPool", {x}, {{"size", block}, {"strides", block}});
}
Attrs same(Attrs attrs = {}) { return attrs.set({"padding", "same_upper"}); }

using Body = std::function<Values(Builder&, Value*)>;

// One input, with `fixed_axis` of that size and the others free.
Model model_of(const Shape& shape, int fixed_axis, const Body& body) {
  Type type = free_type(Tensor(DType::f32, shape));
  (*type.shape)[fixed_axis] = shape[fixed_axis];
  return make_model({type}, [&](Builder& b, const Values& x) { return body(b, x[0]); });
}

// Reaches every part of the product kernel: long and short depths, ragged edges, residuals and pools.
Values deep_layers(Builder& b, Value* x) {
  Value* wide = relu(b, conv(b, x, 136, {1, 1}));
  Value* y = relu(b, conv(b, wide, 40, {3, 3}, same()));
  y = relu(b, add(b, wide, conv(b, y, 136, {1, 1})));
  return {conv(b, halve(b, conv(b, y, 72, {2, 2}, same()), {2, 2}), 37, {1, 1})};
}

class ConvTest : public GpuTest, public testing::WithParamInterface<Precision> {
 protected:
  // Far tighter than the project's tolerances, which are for whole networks.
  static void check(const Model& model, const std::vector<std::vector<Shape>>& shape_sets) {
    for (const auto& shapes : shape_sets) {
      std::vector<Tensor> inputs;
      for (const Shape& shape : shapes) {
        const DType dtype = model.graph->param(inputs.size())->dtype();
        inputs.push_back(random_tensor(shape, inputs.size(), dtype, is_float(dtype) ? 1 : 100));
      }
      const auto got = run(model, inputs, Device::cuda, {.precision = GetParam()}), want = run(model, inputs);
      for (size_t i = 0; i < want.size(); ++i) {
        EXPECT_TRUE(is_close(got[i], want[i], tolerance(GetParam()) / 4))
            << "output " << i << " for " << to_string(shapes[0]);
      }
    }
  }
};

TEST_P(ConvTest, EveryTilingAndSplit) {
  const Model model = model_of({1, 8, 1, 1}, 1, deep_layers);
  const bool is_scalar = GetParam() == Precision::fp32;
  const size_t tilings = cuda::tilings_of(is_scalar ? cuda::Unit::scalar : cuda::Unit::warpgroup, !is_scalar).size();
  for (size_t index = 0; index < tilings; ++index) {
    for (const int splits : {1, 3, 8}) {
      const std::string plan = fmt::format("{},{}", index, splits);
      SCOPED_TRACE(plan);
      setenv("TREADLE_CUDA_TILING", plan.c_str(), 1);
      check(model, {{{2, 8, 9, 11}}});
    }
  }
  unsetenv("TREADLE_CUDA_TILING");
}

TEST_P(ConvTest, ManyTilesPerBlock) {
  const Body layers = [](Builder& b, Value* x) -> Values {
    Value* y = conv(b, x, 8, {1, 1});
    return {conv(b, add(b, y, conv(b, conv(b, y, 8, {3, 3}, same()), 8, {1, 1})), 1, {1, 1})};
  };
  check(model_of({1, 8, 1, 1}, 1, layers), {{{3, 8, 211, 301}}, {{0, 8, 5, 5}}});
}

TEST_P(ConvTest, TeamsTakeTurnsAtManyTiles) {
  const Body layers = [](Builder& b, Value* x) -> Values {
    Value* y = dense(b, x, 72);
    return {dense(b, add(b, y, dense(b, dense(b, y, 80), 72)), 8)};
  };
  setenv("TREADLE_CUDA_TILING", "1,1", 1);
  check(model_of({1, 8}, 1, layers), {{{55000, 8}}});
  unsetenv("TREADLE_CUDA_TILING");
}

TEST_P(ConvTest, FewRowsByWideAndDeepWeights) {
  const Body layers = [](Builder& b, Value* x) -> Values {
    return {dense(b, dense(b, b.op("LayerNorm", {x}), 9000), 20)};
  };
  check(model_of({1, 136}, 1, layers), {{{2, 136}}, {{11, 136}}});
}

TEST_P(ConvTest, WeightsThatArriveAtRunTime) {
  const std::vector<Shape> shapes{{2, 8, 9, 11}, {37, 8, 3, 2}, {37}, {2, 3, 20}, {16, 3, 5}};
  std::vector<Type> types;
  for (const Shape& shape : shapes) types.emplace_back(DType::f32, to_dims(shape));
  const Model model = make_model(types, [](Builder& b, const Values& in) -> Values {
    return {b.op("Conv", {in[0], in[1], in[2]}, same({{"strides", Ints{2, 1}}})),
            b.op("Conv", {in[3], in[4]}, {{"pads", Ints{1, 3}}})};
  });
  EXPECT_EQ(compile_for(90, model).ops.at("RuntimeConv"), 2);
  check(model, {shapes});
}

TEST_P(ConvTest, LargeDepthwiseWindows) {
  const Body layers = [](Builder& b, Value* x) -> Values {
    Value* y = conv(b, x, 48, {1, 1});
    return {conv(b, conv(b, y, 48, {7, 7}, same({{"groups", 48}})), 48, {5, 5}, same({{"groups", 48}}))};
  };
  check(model_of({1, 8, 1, 1}, 1, layers), {{{1, 8, 5, 9}}, {{2, 8, 99, 103}}});
}

TEST_P(ConvTest, AConvolutionOfJoinedImages) {
  const Body layers = [](Builder& b, Value* x) -> Values {
    Value* skip = conv(b, x, 16, {1, 1});
    Value* sizes = int_vector(b, {axis_size(b, x, 0), b.integer(32), axis_sizes(b, x, 2)});
    Value* grown =
        b.op("Resize", {conv(b, skip, 32, {2, 2}, {{"strides", Ints{2, 2}}}), nullptr, sizes}, {{"mode", "linear"}});
    return {relu(b, conv(b, concat(b, {grown, skip}, 1), 16, {3, 3}, same()))};
  };
  check(model_of({1, 8, 1, 1}, 1, layers), {{{2, 8, 10, 13}}});
}

TEST_P(ConvTest, ConvolutionsReadThePartsOfAConcatWhereTheyLie) {
  const Body layers = [](Builder& b, Value* x) -> Values {
    Value* wide = conv(b, x, 48, {1, 1});
    Value* inner = conv(b, slice(b, wide, 1, 24, 48), 40, {3, 3}, same());
    Value* joined = concat(b, {slice(b, wide, 1, 8, 24), x, inner, wide}, 1);
    return {conv(b, joined, 136, {1, 1}), conv(b, joined, 24, {3, 2}, {{"strides", Ints{2, 1}}})};
  };
  EXPECT_FALSE(compile_for(90, model_of({1, 8, 1, 1}, 1, layers)).ops.contains("Concat"));
  check(model_of({1, 8, 1, 1}, 1, layers), {{{2, 8, 10, 13}}, {{3, 8, 61, 40}}});
}

TEST_P(ConvTest, AGateMultipliesInTheEpilogue) {
  const Body layers = [](Builder& b, Value* x) -> Values {
    return {dense(b, mul(b, b.op("Sigmoid", {dense(b, x, 264)}), dense(b, x, 264)), 8)};
  };
  EXPECT_EQ(compile_for(90, model_of({1, 160}, 1, layers)).ops.at("GatedDense"), 1);
  check(model_of({1, 160}, 1, layers), {{{3, 160}}, {{150, 160}}});
}

TEST_P(ConvTest, PatchesAndGroupNorms) {
  const Body layers = [](Builder& b, Value* x) -> Values {
    Value* patches = conv(b, x, 140, {9, 10}, {{"strides", Ints{9, 10}}});
    Value* grouped = group_norm(b, conv(b, x, 6, {1, 1}), b.integer(2), weights(b, {6}, 1), weights(b, {6}, 1), 1e-5);
    return {group_norm(b, conv(b, patches, 140, {1, 1}), b.integer(140), nullptr, nullptr, 1e-2), relu(b, grouped)};
  };
  check(make_model({Type(DType::f32, {Dim::symbol(), 3, 38, 40})},
                   [&](Builder& b, const Values& x) { return layers(b, x[0]); }),
        {{{2, 3, 38, 40}}});
}

TEST_P(ConvTest, ANanStaysInItsGroup) {
  const Model model = model_of({1, 16, 1, 1}, 1, [](Builder& b, Value* x) -> Values {
    return {relu(b, conv(b, x, 16, {3, 3}, same({{"groups", 4}})))};
  });
  const Tensor x = random_tensor({1, 16, 5, 5}, 1);
  x.set(12, NAN);
  EXPECT_TRUE(matches_reference(model, {{x}}, Device::cuda, {.precision = GetParam()}));
}

TEST_P(ConvTest, RandomWindows) {
  std::mt19937 random(3);
  const auto pick = [&](int64_t low, int64_t high) { return low + static_cast<int64_t>(random() % (high - low + 1)); };
  const Body layers = [&](Builder& b, Value* x) {
    Values outputs;
    for (const int64_t groups : {1, 1, 1, 1, 2, 3, 6, 24, 24, 24}) {
      const Attrs attrs{{"strides", Ints{pick(1, 3), pick(1, 2)}},
                        {"dilations", Ints{pick(1, 2), pick(1, 3)}},
                        {"pads", Ints{pick(0, 2), pick(0, 3), pick(0, 2), pick(0, 1)}},
                        {"groups", groups}};
      const int64_t filters = groups * (groups == 24 ? pick(1, 2) : pick(1, 40));
      outputs.push_back(conv(b, conv(b, x, 24, {1, 1}), filters, {pick(1, 4), pick(1, 3)}, attrs));
    }
    return outputs;
  };
  check(model_of({1, 5, 1, 1}, 1, layers), {{{1, 5, 7, 7}}, {{3, 5, 12, 19}}});
}

TEST_P(ConvTest, FirstLayers) {
  for (const int64_t channels : {1, 3}) {
    const Body layers = [](Builder& b, Value* x) -> Values {
      return {conv(b, relu(b, conv(b, x, 72, {7, 7}, same({{"strides", Ints{2, 2}}}))), 8, {1, 1}),
              conv(b, halve(b, relu(b, conv(b, x, 64, {3, 3}, same())), {2, 2}), 8, {1, 1}),
              halve(b, b.op("Tanh", {conv(b, x, 5, {1, 3}, {{"dilations", Ints{1, 2}}})}), {1, 2}),
              halve(b, conv(b, conv(b, x, 2, {2, 2}), 16, {3, 3}), {2, 1})};
    };
    check(model_of({1, channels, 1, 1}, 1, layers), {{{2, channels, 21, 37}}});
  }
}

TEST_P(ConvTest, DepthwiseLayersAndPools) {
  for (const int64_t channels : {16, 7}) {
    const Body layers = [&](Builder& b, Value* input) -> Values {
      Value* x = conv(b, input, channels, {1, 1});
      const Attrs each = same({{"groups", channels}});
      const Attrs window{{"size", Ints{3, 4}}, {"strides", Ints{2, 3}}, {"pads", Ints{1, 2, 1, 0}}, {"ceil_mode", 1}};
      return {relu(b, add(b, x, conv(b, x, channels, {3, 3}, each))),
              conv(b, x, channels, {3, 3}, Attrs(each).set({"strides", Ints{2, 2}})),
              b.op("HardSwish", {conv(b, x, channels, {5, 5}, each)}),
              b.op("MaxPool", {x}, window),
              b.op("AveragePool", {x}, window),
              b.op("AveragePool", {x}, Attrs(window).set({"count_pads", 1}))};
    };
    check(model_of({1, 2, 1, 1}, 1, layers), {{{2, 2, 5, 6}}, {{2, 2, 201, 203}}});
  }
}

TEST_P(ConvTest, DenseLayers) {
  const Body layers = [](Builder& b, Value* x) -> Values {
    Value* y = b.op("Gelu", {dense(b, x, 520)});
    return {dense(b, dense(b, y, 37), 3), add(b, x, dense(b, y, 24)), dense(b, dense(b, y, 1), 1)};
  };
  check(model_of({1, 1, 24}, 2, layers), {{{1, 9, 24}}, {{50, 3, 24}}});
}

TEST_P(ConvTest, MatMulBroadcasts) {
  const auto product = [](Builder& b, const Values& x) -> Values { return {b.op("MatMul", x)}; };
  const std::vector<std::vector<Shape>> shapes{{{2, 1, 70, 33}, {3, 33, 65}}, {{5}, {2, 5, 3}}, {{2, 3, 300}, {300}},
                                               {{2, 9, 4}, {1, 4, 8}},        {{4, 0}, {0, 3}}, {{6}, {6}},
                                               {{3, 70, 72}, {3, 72, 40}}};
  for (const DType dtype : {DType::f32, DType::f64, DType::i32})
    check(make_model({Type(dtype), Type(dtype)}, product), shapes);
  check(make_model({Type(DType::f32, {3, 20, 64}), Type(DType::f32, {3, 64, 40})}, product),
        {{{3, 20, 64}, {3, 64, 40}}});
}

TEST_P(ConvTest, Volumes) {
  const Model model = model_of({1, 3, 1, 1, 1}, 1, [](Builder& b, Value* x) -> Values {
    Value* y = relu(b, conv(b, x, 16, {3, 3, 3}, same()));
    return {conv(b, y, 10, {3, 1, 2}, {{"groups", 2}, {"strides", Ints{2, 1, 1}}, {"pads", Ints{1, 0, 0, 1, 0, 0}}})};
  });
  check(model, {{{2, 3, 6, 9, 8}}, {{1, 3, 1, 4, 5}}});
}

TEST_P(ConvTest, WhatLoweringLeaves) {
  const std::vector<Shape> shapes{{2, 4, 5, 6, 7}, {4, 2, 2, 3, 2}, {4}};
  std::vector<Type> types;
  for (const Shape& shape : shapes) types.push_back(free_type(Tensor(DType::f32, shape)));
  const Model model = make_model(types, [](Builder& b, const Values& x) -> Values {
    const Attrs window{{"strides", Ints{2, 1, 3}}, {"dilations", Ints{1, 2, 1}}, {"pads", Ints{1, 0, 1, 0, 1, 1}}};
    const Attrs grouped = Attrs(window).set({"groups", 2}), pool = Attrs(window).set({"size", Ints{2, 2, 3}});
    return {b.op("Conv", x, grouped), b.op("ConvTranspose", x, grouped), b.op("MaxPool", {x[0]}, pool),
            b.op("MaxPoolIndices", {x[0]}, pool), b.op("AveragePool", {x[0]}, Attrs(pool).set({"count_pads", 1}))};
  });
  check(model, {shapes});
}

INSTANTIATE_TEST_SUITE_P(Precisions, ConvTest,
                         testing::Values(Precision::fp32, Precision::tf32, Precision::fp16, Precision::bf16),
                         [](const auto& info) { return to_string(info.param); });

TEST(ConvCompiles, ForOldAndNewGpusWithNothingLeftToTheHost) {
  const Model model = model_of({1, 3, 1, 1}, 1, [](Builder& b, Value* x) -> Values {
    Value* y = halve(b, relu(b, conv(b, x, 8, {3, 3})), {2, 2});
    y = b.op("AveragePool", {conv(b, y, 8, {3, 3}, {{"groups", 8}})}, {{"size", Ints{2, 2}}});
    return {transpose(b, conv(b, y, 8, {1, 1}), {0, 2, 3, 1})};
  });
  for (const int architecture : {75, 90}) {
    Compiled compiled = compile_for(architecture, model, Precision::fp16);
    EXPECT_TRUE(compiled.host_ops.empty());
    compiled.ops.erase("Const");
    EXPECT_EQ(compiled.ops, (std::map<std::string, int>{{"FusedConv", 3}, {"FusedPool", 1}}));
  }
}

using TimedPlans = GpuTest;

TEST_F(TimedPlans, AreRememberedAndFollowedAndNonsenseIsPassedOver) {
  const std::vector<Tensor> inputs = {random_tensor({700, 1024}, 1)};
  const Model model = make_model({{DType::f32, {700, 1024}}}, [](Builder& b, const Values& x) {
    return Values{b.op("MatMul", {x[0], b.constant(random_tensor({1024, 500}, 2))})};
  });
  const auto choices_after = [&](const KernelChoices& known) {
    return Engine(model.clone(), make_backend(Device::cuda, {.precision = Precision::fp16, .choices = known}))
        .backend()
        .choices();
  };
  KernelChoices choices = choices_after({});
  ASSERT_EQ(choices.size(), 1);
  EXPECT_EQ(choices_after(choices), choices);
  EXPECT_TRUE(matches_reference(model, {inputs}, Device::cuda, {.precision = Precision::fp16, .choices = choices}));
  choices.begin()->second = "nonsense";
  EXPECT_NE(choices_after(choices), choices);
}

}  // namespace
}  // namespace treadle::core::test
