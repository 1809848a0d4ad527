// The FFT, convolutions with run-time weights, and GroupNorm between convolutions.

#include "cpu/check.h"
#include "ops/compose.h"
#include "ops/group_norm.h"

namespace treadle::core::test {
namespace {

TEST(CpuFourier, MatchesTheReferenceAtEveryKindOfLength) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const int64_t length = dice.pick({2, 3, 8, 30, 49, 64, 97, 400}),
                  size = dice.chance(2) ? length : dice.between(2, 70);
    const bool inverse = dice.chance(2), onesided = dice.chance(2), is_given = size != length || dice.chance(2);
    const Tensor x =
        dice.tensor({dice.between(1, 20), size, dice.pick({1, 1, 3}), onesided == inverse ? 2 : dice.between(1, 2)});
    ASSERT_TRUE(runs_right({x},
                           [&](Builder& b, const Values& in) {
                             return Values{b.op(op::Fourier,
                                                {in[0], b.integer(1), is_given ? b.integer(length) : nullptr},
                                                {{"inverse", inverse}, {"onesided", onesided}})};
                           }))
        << "seed " << seed;
  }
}

TEST(CpuPlanarConv, MatchesTheReferenceInBothDirections) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    const bool is_transposed = seed % 2 == 1;
    const int64_t axes = dice.between(1, 3), groups = dice.between(1, 3), channels = dice.between(1, 4),
                  filters = dice.pick({1, 7, 19});
    Shape x{dice.between(1, 2), groups * channels},
        w = is_transposed ? Shape{groups * channels, filters} : Shape{groups * filters, channels};
    Ints strides, dilations, pads(2 * axes);
    for (int64_t axis = 0; axis < axes; ++axis) {
      x.push_back(dice.between(5, axes == 1 ? 150 : axes == 2 ? 14 : 6));
      w.push_back(dice.between(1, 3));
      strides.push_back(dice.between(1, 2));
      dilations.push_back(dice.between(1, 2));
    }
    for (int64_t& pad : pads) pad = dice.between(0, 2);
    const Attrs attrs{{"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"groups", groups}};
    const bool has_bias = dice.chance(2);
    ASSERT_TRUE(runs_right({dice.tensor(x), dice.tensor(w), dice.tensor({groups * filters})},
                           [&](Builder& b, const Values& in) {
                             return Values{b.op(is_transposed ? op::ConvTranspose : op::Conv,
                                                {in[0], in[1], has_bias ? in[2] : nullptr}, attrs)};
                           }))
        << "seed " << seed;
  }
}

TEST(CpuGroupNorm, LeavesTheChannelsLastBetweenConvolutions) {
  for (const int64_t groups : {0, 1, 7}) {
    Dice dice(3);
    const std::vector<Tensor> inputs{dice.tensor({2, 3, 19, 23})};
    const Model model = free_model(inputs, [&](Builder& b, const Values& in) {
      const auto constant = [&](const Shape& shape, double scale) {
        return b.constant(dice.tensor(shape, DType::f32, scale));
      };
      // A mean far from 0 would show a variance that cancels.
      Value* x = b.op(op::Conv, {in[0], constant({21, 3, 1, 1}, 1), constant({21}, 50)});
      x = b.op(op::GroupNorm, {x, constant({21}, 1), groups == 1 ? nullptr : constant({21}, 1)}, {{"groups", groups}});
      return Values{b.op(op::Conv, {b.op(op::Swish, {x}), constant({4, 21, 1, 1}, 1)})};
    });
    EXPECT_TRUE(runs_right(model, {inputs}));
    EXPECT_NE(kernels_of(model, inputs, 1).find("ChannelsLastGroupNorm"), std::string::npos);
  }
}

}  // namespace
}  // namespace treadle::core::test
