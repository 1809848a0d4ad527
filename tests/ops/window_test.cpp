// Matmuls, convolutions, pools and resizing.

#include "ops/window.h"

#include <numeric>
#include <random>

#include "ops/single_op.h"

namespace treadle::core::test {
namespace {

using testing::HasSubstr;

Tensor row(const std::vector<double>& values) { return floats({1, 1, std::ssize(values)}, values); }

double inner_product(const Tensor& a, const Tensor& b) {
  const std::vector<double> x = a.doubles(), y = b.doubles();
  return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
}

TEST(MatMul, BroadcastsBatchesAndTakesVectors) {
  const Tensor a = floats({2, 1, 1, 2}, {1, 2, 3, 4}), b = floats({3, 2, 1}, {1, 0, 0, 1, 1, 1});
  EXPECT_TRUE(is_close(op_output("MatMul", a, {b}), floats({2, 3, 1, 1}, {1, 2, 3, 3, 4, 7})));
  const Tensor vector = floats({2}, {1, 10}), matrix = floats({2, 5}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 0});
  EXPECT_TRUE(is_close(op_output("MatMul", vector, {matrix}), floats({5}, {61, 72, 83, 94, 5})));
  EXPECT_TRUE(is_close(op_output("MatMul", vector, {vector}), floats({}, {101})));
  EXPECT_THAT(op_error("MatMul", matrix, {vector}), HasSubstr("5 columns but the second has 2 rows"));
}

TEST(MatMul, IntegersAreExactAndAnEmptySumIsZero) {
  const int64_t big = (int64_t{1} << 60) + 1;
  EXPECT_EQ(op_output("MatMul", integers({2}, {big, 1}), {integers({2}, {3, -2})}).get_int(0), 3 * big - 2);
  EXPECT_TRUE(is_close(op_output("MatMul", floats({2, 0}, {}), {floats({0, 1}, {})}), floats({2, 1}, {0, 0})));
}

TEST(Window, OutputSizeCountsThePlacesWhereAWindowMayStart) {
  std::mt19937 random(1);
  const auto draw = [&](int low, int high) { return std::uniform_int_distribution<int64_t>(low, high)(random); };
  for (int trial = 0; trial < 500; ++trial) {
    const WindowAxis axis{draw(1, 4), draw(1, 4), draw(1, 3), draw(0, 3), draw(0, 3), {}, trial % 2 == 1};
    const int64_t input = axis.extent() + draw(0, 9), end = input + axis.pad_end;
    int64_t count = 0;
    for (int64_t start = -axis.pad_begin;; start += axis.stride, ++count) {
      const bool fits = start + axis.extent() <= end;
      const bool previous_fell_short = start - axis.stride + axis.extent() < end;
      if (!(axis.ceil_mode ? start < input && (fits || previous_fell_short) : fits)) break;
    }
    EXPECT_EQ(axis.output_size(input).value(), count) << "trial " << trial;
  }
}

TEST(Conv, PadsStridesAndDilates) {
  const Tensor x = row({1, 2, 3, 4}), w = row({1, 10});
  EXPECT_TRUE(is_close(op_output("Conv", x, {w, floats({1}, {0.5})}), row({21.5, 32.5, 43.5})));
  EXPECT_TRUE(is_close(op_output("Conv", x, {w}, {{"padding", "same_upper"}}), row({21, 32, 43, 4})));
  EXPECT_TRUE(is_close(op_output("Conv", x, {w}, {{"padding", "same_lower"}}), row({10, 21, 32, 43})));
  const Attrs attrs{{"dilations", Ints{2}}, {"strides", Ints{2}}, {"pads", Ints{1, 2}}};
  EXPECT_TRUE(is_close(op_output("Conv", x, {w}, attrs), row({20, 42, 4})));
}

TEST(Conv, KeepsGroupsApart) {
  const Tensor x = floats({1, 2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8}), w = floats({2, 1, 2, 1}, {1, 1, 1, -1});
  EXPECT_TRUE(is_close(op_output("Conv", x, {w}, {{"groups", 2}}), floats({1, 2, 1, 2}, {4, 6, -2, -2})));
  EXPECT_THAT(op_error("Conv", x, {w}), HasSubstr("2 channels but the weights expect 1"));
}

TEST(Conv, EmptyAndTooSmallInputs) {
  EXPECT_EQ(op_output("Conv", row({}), {row({1, 2, 3})}, {{"padding", "same_upper"}}).shape, (Shape{1, 1, 0}));
  EXPECT_EQ(op_output("Conv", floats({0, 1, 4}, {}), {row({1, 2, 3})}).shape, (Shape{0, 1, 2}));
  EXPECT_THAT(op_error("Conv", row({1}), {row({1, 2, 3})}, {{"pads", Ints{0, 1}}}),
              HasSubstr("the window spans 3 along axis 2, which has 2"));
  EXPECT_THAT(op_error("Conv", row({1}), {row({1})}, {{"strides", Ints{0}}}), HasSubstr("strides is [0]"));
}

TEST(Conv, TakesItsRankFromTheWeights) {
  EXPECT_EQ(op_model("Conv", Type(DType::f32), {row({1})}, {}).graph->results()[0]->rank(), 3);
}

// <Conv(x), y> = <x, ConvTranspose(y)>
TEST(ConvTranspose, IsTheAdjointOfConv) {
  std::mt19937 random(2);
  const auto draw = [&](int low, int high) { return std::uniform_int_distribution<int64_t>(low, high)(random); };
  for (int trial = 0; trial < 30; ++trial) {
    const int64_t groups = draw(1, 2), height = draw(5, 8), width = draw(5, 8);
    Attrs attrs{{"groups", groups}, {"strides", Ints{draw(1, 3), draw(1, 3)}}, {"dilations", Ints{draw(1, 2), 1}}};
    attrs.set(trial % 3 == 0 ? Attr("pads", Ints{draw(0, 2), draw(0, 2), draw(0, 2), draw(0, 2)})
                             : Attr("padding", trial % 3 == 1 ? "same_upper" : "same_lower"));
    const Tensor x = random_tensor({2, 2 * groups, height, width}, trial, DType::f64);
    const Tensor w = random_tensor({5 * groups, 2, draw(1, 3), draw(1, 3)}, trial + 100, DType::f64);
    const Tensor forward = op_output("Conv", x, {w}, attrs), y = random_tensor(forward.shape, 7, DType::f64);
    const Tensor back = op_output("ConvTranspose", y, {w, {}, integers({2}, {height, width})}, attrs);
    EXPECT_NEAR(inner_product(forward, y), inner_product(x, back), 1e-9) << "trial " << trial;
  }
}

TEST(ConvTranspose, SizesItsOutput) {
  const Tensor x = row({1, 2}), w = row({1, 10, 100});
  const auto with = [&](const Attr& attr) { return op_output("ConvTranspose", x, {w}, {{"strides", Ints{2}}, attr}); };
  EXPECT_TRUE(is_close(with({"output_padding", Ints{1}}), row({1, 10, 102, 20, 200, 0})));
  EXPECT_TRUE(is_close(with({"pads", Ints{1, 2}}), row({10, 102})));
  EXPECT_TRUE(is_close(with({"padding", "same_upper"}), row({1, 10, 102, 20})));
  EXPECT_TRUE(is_close(with({"padding", "same_lower"}), row({10, 102, 20, 200})));
}

TEST(Pool, PaddingNeverWinsAndOverhangIsNeverCounted) {
  const Tensor x = row({-1, -2, -3, -4});
  Attrs attrs{{"size", Ints{3}}, {"strides", Ints{2}}, {"pads", Ints{1, 1}}, {"ceil_mode", true}};
  EXPECT_TRUE(is_close(op_output("MaxPool", x, {}, attrs), row({-1, -2, -4})));
  EXPECT_TRUE(is_close(op_output("AveragePool", x, {}, attrs), row({-1.5, -3, -4})));
  EXPECT_TRUE(is_close(op_output("AveragePool", x, {}, attrs.set({"count_pads", true})), row({-1, -3, -2})));
}

TEST(Pool, IndicesCountThroughTheWholeInput) {
  const Tensor x = floats({1, 2, 2, 2}, {1, 5, 5, 2, 0, 0, 0, 3});
  EXPECT_TRUE(is_close(op_output("MaxPoolIndices", x, {}, {{"size", Ints{2, 2}}}), integers({1, 2, 1, 1}, {1, 7})));
}

Tensor resized(const std::vector<double>& values, int64_t size, const Attrs& attrs) {
  return op_output("Resize", floats({std::ssize(values)}, values), {{}, integers({1}, {size})}, attrs);
}

TEST(Resize, PlacesCoordinatesAsEachModeSays) {
  const auto linear = [](const char* mode) { return resized({0, 12}, 4, {{"mode", "linear"}, {"coordinates", mode}}); };
  EXPECT_TRUE(is_close(linear("half_pixel"), floats({4}, {0, 3, 9, 12})));
  EXPECT_TRUE(is_close(linear("align_corners"), floats({4}, {0, 4, 8, 12})));
  EXPECT_TRUE(is_close(linear("asymmetric"), floats({4}, {0, 6, 12, 12})));
  const auto nearest = [](const char* rounding) { return resized({0, 1, 2, 3}, 2, {{"rounding", rounding}}); };
  EXPECT_TRUE(is_close(nearest("round_prefer_floor"), floats({2}, {0, 2})));
  EXPECT_TRUE(is_close(nearest("round_prefer_ceil"), floats({2}, {1, 3})));
  EXPECT_TRUE(is_close(resized({0, 7, 14, 21}, 2, {{"mode", "linear"}, {"antialias", true}, {"exclude_outside", true}}),
                       floats({2}, {5, 16})));
}

TEST(Resize, KeysCubicReproducesAParabola) {
  const Tensor y =
      resized({0, 1, 4, 9, 16}, 9, {{"mode", "cubic"}, {"coordinates", "align_corners"}, {"cubic_a", -0.5}});
  EXPECT_NEAR(y.get(3), 1.5 * 1.5, 1e-6);
  EXPECT_NEAR(y.get(5), 2.5 * 2.5, 1e-6);
}

TEST(Resize, ExtrapolatesOutsideTheRegion) {
  const Attrs attrs{{"mode", "linear"}, {"coordinates", "tf_crop_and_resize"}, {"extrapolation", -1.0}};
  const Tensor y =
      op_output("Resize", floats({3}, {0, 10, 20}), {{}, integers({1}, {3}), floats({2}, {0.25, 1.25})}, attrs);
  EXPECT_TRUE(is_close(y, floats({3}, {5, 15, -1})));
}

TEST(Resize, ExactScalesGiveExpressions) {
  const Dim width = Dim::symbol();
  const Model model = op_model("Resize", {DType::f32, {width, width}}, {floats({2}, {2, 0.75})}, {});
  EXPECT_EQ(model.graph->results()[0]->dims(), (Dims{width * 2, floor_div(width * 3, 4)}));
  EXPECT_EQ(op_output("Resize", random_tensor({10}, 1), {floats({1}, {0.7})}).count(), 7);
  EXPECT_THAT(op_error("Resize", floats({0}, {}), {{}, integers({1}, {2})}), HasSubstr("axis 0 is empty"));
}

}  // namespace
}  // namespace treadle::core::test
