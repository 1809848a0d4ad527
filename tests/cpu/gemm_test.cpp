#include <gmock/gmock.h>

#include "cpu/check.h"
#include "cpu/machine.h"
#include "ops/compose.h"

namespace treadle::core::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Value* activate(Builder& b, Value* x, std::string_view name) { return name.empty() ? x : b.op(name, {x}); }
std::string_view any_activation(Dice& dice) { return dice.pick<std::string_view>({"", "Relu", "Tanh", "Gelu"}); }

Value* conv(Builder& b, Dice& dice, Value* x, const Shape& weights, const Attrs& attrs = {}) {
  return b.op("Conv", {x, b.constant(dice.tensor(weights)), b.constant(dice.tensor({weights[0]}))}, attrs);
}

Type images(int64_t channels) { return {DType::f32, {Dim::symbol(), channels, Dim::symbol(), Dim::symbol()}}; }

Attrs random_window(Dice& dice) {
  const auto pair = [&](int64_t most) { return Ints{dice.between(1, most), dice.between(1, most)}; };
  Attrs attrs{{"strides", pair(3)}, {"dilations", dice.chance(3) ? pair(3) : Ints{}}};
  if (dice.chance(4)) return attrs.set({"padding", dice.chance(2) ? "same_upper" : "same_lower"});
  if (dice.chance(4)) return attrs;
  return attrs.set({"pads", Ints{dice.between(0, 4), dice.between(0, 4), dice.between(0, 4), dice.between(0, 4)}});
}

// Large enough for any window of up to 4 taps.
InputSets random_images(Dice& dice, int64_t channels) {
  return {{dice.tensor({1, channels, dice.between(10, 12), dice.between(10, 40)})},
          {dice.tensor({3, channels, dice.between(10, 16), dice.between(10, 12)})}};
}

TEST(CpuDense, EveryTileShapeAndRemainder) {
  Dice dice(1);
  for (const int64_t columns : {1, 7, 8, 15, 16, 17, 31, 33, 48, 50, 64, 65, 80, 131, 200}) {
    const int64_t depth = dice.pick<int64_t>({1, 2, 5, 16, 37, 130});
    const Dim rows = Dim::symbol();
    const Model model =
        make_model({{DType::f32, {rows, depth}}, {DType::f32, {rows, columns}}}, [&](Builder& b, const Values& x) {
          Value* y = add(b, b.op("MatMul", {x[0], b.constant(dice.tensor({depth, columns}))}),
                         b.constant(dice.tensor({columns})));
          return Values{activate(b, dice.chance(2) ? add(b, y, x[1]) : y, any_activation(dice))};
        });
    InputSets sets;
    for (const int64_t n : {0, 1, 1, 2, 3, 4, 5, 6, 7, 13, 50, 211})
      sets.push_back({dice.tensor({n, depth}), dice.tensor({n, columns})});
    EXPECT_TRUE(runs_right(model, sets));
  }
}

TEST(CpuDense, DeepProductsApplyTheEpilogueOnce) {
  Dice dice(2);
  EXPECT_TRUE(runs_right({dice.tensor({20, 1301})}, [&](Builder& b, const Values& x) {
    Value* y = b.op("MatMul", {x[0], b.constant(dice.tensor({1301, 70}))});
    return Values{b.op("Relu", {add(b, y, b.constant(dice.tensor({70})))})};
  }));
}

TEST(CpuMatMul, BatchesBroadcastAndVectors) {
  Dice dice(3);
  const std::pair<Shape, Shape> shapes[] = {{{5}, {5}},
                                            {{5}, {2, 5, 3}},
                                            {{2, 3, 5}, {5}},
                                            {{4, 0}, {0, 3}},
                                            {{7, 9}, {9, 16}},
                                            {{3, 40, 33}, {33, 70}},
                                            {{2, 1, 9, 20}, {3, 20, 21}},
                                            {{6, 50, 32}, {6, 32, 64}},
                                            {{2, 90}, {90, 300}},
                                            {{2, 70, 600}, {2, 600, 9}}};
  for (const auto& [left, right] : shapes) {
    EXPECT_TRUE(runs_right({dice.tensor(left), dice.tensor(right)},
                           [](Builder& b, const Values& x) { return Values{b.op("MatMul", x)}; }));
  }
}

TEST(CpuConv, AnyWindowAndGroups) {
  Dice dice(4);
  for (int i = 0; i < 40; ++i) {
    const int64_t groups = dice.pick<int64_t>({1, 1, 2, 3}), channels = dice.pick<int64_t>({1, 3, 8, 17});
    const Shape weights{groups * dice.pick<int64_t>({1, 5, 16, 35, 70}), channels, dice.between(1, 4),
                        dice.between(1, 4)};
    const Model model = make_model({images(groups * channels)}, [&](Builder& b, const Values& x) {
      return Values{
          activate(b, conv(b, dice, x[0], weights, random_window(dice).set({"groups", groups})), any_activation(dice))};
    });
    EXPECT_TRUE(runs_right(model, random_images(dice, groups * channels)));
  }
}

TEST(CpuConv, DeepWindowsAndLongRows) {
  Dice dice(5);
  const auto check = [&](const Shape& input, const Shape& weights, const Attrs& attrs) {
    return runs_right({dice.tensor(input)}, [&](Builder& b, const Values& x) {
      return Values{b.op("Relu", {conv(b, dice, x[0], weights, attrs)})};
    });
  };
  EXPECT_TRUE(check({1, 200, 7, 7}, {20, 200, 3, 3}, {{"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}}));
  EXPECT_TRUE(check({1, 100, 6, 6}, {20, 100, 5, 2}, {}));
  EXPECT_TRUE(check({2, 4, 1500}, {6, 4, 3}, {{"dilations", Ints{64}}, {"pads", Ints{128, 0}}}));
  EXPECT_TRUE(check({70, 3, 3, 2}, {6, 3, 3, 3}, {{"strides", Ints{2, 1}}, {"pads", Ints{1, 1, 1, 1}}}));
}

TEST(CpuConv, AnyRankWithWeightsThatArriveWithTheCall) {
  Dice dice(13);
  for (int i = 0; i < 18; ++i) {
    const bool is_transposed = i % 2 == 1;
    const int64_t groups = dice.between(1, 2), channels = dice.between(1, 5), filters = dice.between(1, 9);
    Shape input{2, groups * channels},
        weights = is_transposed ? Shape{groups * channels, filters} : Shape{groups * filters, channels};
    Ints strides, dilations, pads;
    for (int axis = 0; axis <= i % 3; ++axis) {
      input.push_back(dice.between(5, 8));
      weights.push_back(dice.between(1, 3));
      for (Ints* values : {&strides, &dilations}) values->push_back(dice.between(1, 2));
      pads.insert(pads.end(), {dice.between(0, 2), dice.between(0, 2)});
    }
    const Attrs attrs{{"groups", groups}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
    EXPECT_TRUE(runs_right(
        {dice.tensor(input), dice.tensor(weights), dice.tensor({groups * filters})}, [&](Builder& b, const Values& x) {
          return Values{
              b.op(is_transposed ? "ConvTranspose" : "Conv", {x[0], x[1], dice.chance(3) ? nullptr : x[2]}, attrs)};
        }));
  }
}

TEST(CpuConv, AnInputOfUnknownRankIsFusedToo) {
  Dice dice(14);
  const Model model = make_model({Type(DType::f32)}, [&](Builder& b, const Values& x) {
    return Values{conv(b, dice, b.op("Relu", x), {5, 4, 2, 2})};
  });
  const InputSets sets = random_images(dice, 4);
  EXPECT_TRUE(runs_right(model, sets));
  EXPECT_THAT(kernels_of(model, sets[0], 1), HasSubstr("Conv 2x2"));
}

TEST(CpuConv, DepthwiseAnyWindow) {
  Dice dice(6);
  for (const int64_t channels : {2, 7, 16, 24, 33, 50, 64, 100, 144}) {
    const Model model = make_model({images(channels)}, [&](Builder& b, const Values& x) {
      const Shape weights{channels, 1, dice.between(1, 4), dice.between(1, 4)};
      Value* y = conv(b, dice, x[0], weights, random_window(dice).set({"groups", channels}));
      Value* same = conv(b, dice, x[0], {channels, 1, 3, 3}, {{"groups", channels}, {"pads", Ints{1, 1, 1, 1}}});
      return Values{activate(b, y, any_activation(dice)), b.op("Relu", {add(b, same, x[0])})};
    });
    EXPECT_TRUE(runs_right(model, random_images(dice, channels)));
  }
}

TEST(CpuConv, DepthwiseUsualWindowsAtEveryWidth) {
  Dice dice(16);
  for (int i = 0; i < 8; ++i) {
    const int64_t size = i % 2 == 0 ? 3 : 5, stride = 1 + i / 2 % 2, channels = dice.between(2, 40);
    const Ints pads{size / 2, i < 4 ? size / 2 : 0, size / 2, size - 1};
    const Model model = make_model({images(channels)}, [&](Builder& b, const Values& x) {
      const Attrs attrs{{"groups", channels}, {"strides", Ints{stride, stride}}, {"pads", pads}};
      return Values{activate(b, conv(b, dice, x[0], {channels, 1, size, size}, attrs), any_activation(dice))};
    });
    InputSets sets;
    for (int64_t width = 1; width < 40; ++width) sets.push_back({dice.tensor({1, channels, 1 + width % 5, width})});
    EXPECT_TRUE(runs_right(model, sets));
  }
}

TEST(CpuConv, AChannelMultiplierIsDepthwiseToo) {
  Dice dice(15);
  const Model model = make_model({images(6)}, [&](Builder& b, const Values& x) {
    return Values{conv(b, dice, x[0], {18, 1, 3, 2}, random_window(dice).set({"groups", 6}))};
  });
  const InputSets sets = random_images(dice, 6);
  EXPECT_TRUE(runs_right(model, sets));
  EXPECT_THAT(kernels_of(model, sets[0], 1), HasSubstr("DepthwiseConv"));
}

TEST(CpuPool, AnyWindow) {
  Dice dice(7);
  for (int i = 0; i < 30; ++i) {
    const int64_t channels = dice.pick<int64_t>({1, 5, 16, 40, 70});
    Attrs attrs = random_window(dice).set({"size", Ints{dice.between(1, 4), dice.between(1, 4)}});
    attrs.set({"ceil_mode", dice.chance(2)});
    const Model model = make_model({images(channels)}, [&](Builder& b, const Values& x) {
      return Values{b.op("MaxPool", x, attrs),
                    b.op("AveragePool", x, Attrs(attrs).set({"count_pads", dice.chance(2)}))};
    });
    InputSets sets = random_images(dice, channels);
    sets[0][0].set(17, NAN);
    EXPECT_TRUE(runs_right(model, sets));
  }
}

TEST(CpuPool, AWindowFarLargerThanTheImage) {
  EXPECT_TRUE(runs_right({random_tensor({2, 3, 4, 9}, 1)}, [](Builder& b, const Values& x) {
    const auto pool = [&](const char* op, int64_t size, int64_t dilation) {
      return b.op(op, x, {{"size", Ints{1, size}}, {"dilations", Ints{1, dilation}}, {"padding", "same_upper"}});
    };
    return Values{pool("MaxPool", 1 << 30, 1), pool("AveragePool", 1 << 28, 3), pool("MaxPool", 10, 2)};
  }));
}

TEST(CpuWinograd, EveryBorderWithPoolsAndResiduals) {
  Dice dice(8);
  for (int i = 0; i < 16; ++i) {
    const int64_t channels = dice.pick<int64_t>({16, 21, 40}), filters = dice.pick<int64_t>({16, 27, 72});
    const Ints pads{dice.between(0, 2), dice.between(0, 2), dice.between(0, 2), dice.between(0, 2)};
    const Ints pool{1 + i % 2, 1 + i / 2 % 2};
    const Model model = make_model({images(channels)}, [&](Builder& b, const Values& x) {
      Value* y = conv(b, dice, x[0], {filters, channels, 3, 3}, {{"pads", pads}});
      if (i % 4 == 0) y = add(b, y, conv(b, dice, x[0], {filters, channels, 3, 3}, {{"pads", pads}}));
      y = activate(b, y, i < 8 ? "Relu" : any_activation(dice));
      return Values{i % 4 == 0 ? y : b.op("MaxPool", {y}, {{"size", pool}, {"strides", pool}})};
    });
    InputSets sets = random_images(dice, channels);
    sets.push_back({dice.tensor({1, channels, 4, 4})});
    EXPECT_TRUE(runs_right(model, sets, 1e-5));
    const std::string kernels = kernels_of(model, sets[0], 1);
    EXPECT_THAT(kernels, HasSubstr("WinogradConv F(4)"));
    EXPECT_TRUE(i >= 8 || kernels.find("MaxPool") == std::string::npos) << kernels;
  }
}

TEST(CpuWinograd, SmallImagesTakeSmallTilesOrNone) {
  Dice dice(9);
  const auto kernels_for = [&](int64_t channels, int64_t height, int64_t width) {
    const Shape shape{2, channels, height, width};
    const Model model = make_model({{DType::f32, to_dims(shape)}}, [&](Builder& b, const Values& x) {
      return Values{conv(b, dice, x[0], {20, channels, 3, 3}, {{"pads", Ints{1, 1, 1, 1}}})};
    });
    EXPECT_TRUE(runs_right(model, {{dice.tensor(shape)}}, 1e-5));
    return kernels_of(model, {dice.tensor(shape)}, 1);
  };
  EXPECT_THAT(kernels_for(33, 5, 6), HasSubstr("WinogradConv F(2)"));
  EXPECT_THAT(kernels_for(33, 2, 2), Not(HasSubstr("Winograd")));
  EXPECT_THAT(kernels_for(3, 32, 32), Not(HasSubstr("Winograd")));
}

// A height at which `floats` a row do not fit the caches of three cores.
int64_t height_beyond_cache(int64_t floats) { return 3 * cpu::cache_floats() / floats + 1; }

TEST(CpuChain, InvertedResidualsRunByBands) {
  Dice dice(10);
  for (const int64_t stride : {1, 2}) {
    const int64_t channels = 3, wide = 70, width = 21, taps = stride == 1 ? 3 : 4;
    const Model model = make_model({images(channels)}, [&](Builder& b, const Values& x) {
      Value* y = b.op("Relu", {conv(b, dice, x[0], {wide, channels, 1, 1})});
      y = conv(b, dice, y, {wide, 1, taps, 1},
               {{"groups", wide}, {"strides", Ints{stride, 1}}, {"pads", Ints{1, 0, 1, 0}}});
      y = conv(b, dice, b.op("Relu", {y}), {channels, wide, 1, 1});
      return Values{stride == 1 ? add(b, y, x[0]) : y};
    });
    const InputSets sets{{dice.tensor({2, channels, height_beyond_cache(2 * wide * width), width})},
                         {dice.tensor({2, channels, 9, width})}};
    EXPECT_TRUE(runs_right(model, sets));
    EXPECT_THAT(kernels_of(model, sets[0], 3), HasSubstr("bands of"));
    EXPECT_THAT(kernels_of(model, sets[1], 3), HasSubstr("a link at a time"));
  }
}

TEST(CpuChain, PoolsFollowPaddedConvolutions) {
  Dice dice(11);
  const Model model = make_model({images(1)}, [&](Builder& b, const Values& x) {
    Value* y = conv(b, dice, x[0], {64, 1, 3, 2}, {{"pads", Ints{4, 1, 4, 0}}});
    return Values{b.op("AveragePool", {y},
                       {{"size", Ints{3, 2}},
                        {"strides", Ints{2, 2}},
                        {"pads", Ints{1, 0, 1, 0}},
                        {"count_pads", true},
                        {"ceil_mode", true}})};
  });
  const std::vector<Tensor> inputs{dice.tensor({1, 1, height_beyond_cache(64 * 30), 30})};
  EXPECT_TRUE(runs_right(model, {inputs}));
  EXPECT_THAT(kernels_of(model, inputs, 3), HasSubstr("bands of"));
}

TEST(CpuChain, AValueWithTwoReadersIsNotJoined) {
  Dice dice(12);
  const Model model = make_model({images(4)}, [&](Builder& b, const Values& x) {
    Value* y = conv(b, dice, x[0], {8, 4, 1, 1});
    return Values{y, b.op("MaxPool", {y}, {{"size", Ints{2, 2}}})};
  });
  const InputSets sets = random_images(dice, 4);
  EXPECT_TRUE(runs_right(model, sets));
  EXPECT_THAT(kernels_of(model, sets[0], 1), Not(HasSubstr("Chain")));
}

}  // namespace
}  // namespace treadle::core::test
