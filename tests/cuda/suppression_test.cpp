#include <gmock/gmock.h>

#include "cuda/gpu_test.h"
#include "support/suppression_cases.h"

namespace treadle::core::test {
namespace {

SuppressionCase soft_suppression(bool is_matrix) {
  std::vector<std::vector<Tensor>> sets;
  for (const int64_t count : {1, 40, 1100, 0})
    sets.push_back({is_matrix ? random_tensor({count, count}, count) : grid_boxes({count, 4}, count),
                    random_tensor({count}, count + 1)});
  return suppression_case(sets, [=](Builder& b, const Values& x) {
    Values results;
    for (const double sigma : {0.0, 0.25}) {
      const Values inputs{
          x[0], x[1], b.integer(50), b.scalar(DType::f32, 0.5), b.scalar(DType::f32, 0.1), b.scalar(DType::f32, sigma)};
      for (Value* output : b.node("SoftSuppression", inputs, {{"overlaps", is_matrix}}).outputs())
        results.push_back(output);
    }
    return results;
  });
}

const std::array kFamilies{plain_suppression, combined_suppression, soft_suppression};

TEST(Suppression, HasKernels) {
  for (const auto family : kFamilies) {
    EXPECT_THAT(compile_for(90, family(true).model).host_ops, testing::IsEmpty());
    EXPECT_THAT(compile_for(75, family(false).model, Precision::fp16).host_ops, testing::IsEmpty());
  }
}

using SuppressionOnGpu = GpuTest;

TEST_F(SuppressionOnGpu, MatchesTheReference) {
  for (size_t i = 0; i < kFamilies.size(); ++i) {
    for (const bool flag : {false, true}) {
      const SuppressionCase test = kFamilies[i](flag);
      EXPECT_TRUE(matches_reference(test.model, test.input_sets, Device::cuda)) << "family " << i << ", flag " << flag;
    }
  }
}

}  // namespace
}  // namespace treadle::core::test
