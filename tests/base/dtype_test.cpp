#include <cmath>

#include "support/models.h"

namespace treadle::core {
namespace {

TEST(Half, EveryValueSurvivesARoundTripAndMidpointsGoToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float value = half_to_float(bits), next = half_to_float(bits + 1);
    ASSERT_LT(value, next);
    ASSERT_EQ(float_to_half(-value), bits | 0x8000);
    ASSERT_EQ(float_to_half((value + next) / 2), bits + bits % 2);
  }
  EXPECT_EQ(half_to_float(0x3c00), 1);
  EXPECT_EQ(half_to_float(float_to_half(65519)), 65504);
  EXPECT_TRUE(std::isinf(half_to_float(float_to_half(65520))));
  EXPECT_TRUE(std::isnan(half_to_float(float_to_half(NAN))));
  EXPECT_EQ(bfloat_to_float(float_to_bfloat(257)), 256);
}

TEST(Tensor, ConversionsKeepWideIntegersAndSaturateFloats) {
  const int64_t wide = (int64_t{1} << 60) + 1;
  EXPECT_EQ(test::integers({1}, {wide}).converted(DType::u64).ints(), Ints{wide});
  EXPECT_EQ(test::floats({4}, {-1.9, 1e20, -1e20, NAN}).converted(DType::i32).ints(),
            (Ints{-1, INT32_MAX, INT32_MIN, 0}));
}

TEST(Tensor, SizesPastTheLimitsAreRefusedBeforeAllocating) {
  EXPECT_THROW(Tensor(DType::f32, {1 << 20, 1 << 20}), Error);
  EXPECT_THROW(Tensor(DType::f32, {-1}), Error);
  EXPECT_THROW(Shape(Ints(kMaxRank + 1, 1)), Error);
  EXPECT_EQ(Tensor(DType::f32, {0, 5}).bytes(), 0);
}

}  // namespace
}  // namespace treadle::core
