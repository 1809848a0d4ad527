#include "cuda/gpu_test.h"

namespace treadle::core::test {
namespace {

class FourierTest : public GpuTest {};

TEST_F(FourierTest, MatchesTheReferenceForAnyFactors) {
  for (const int64_t length : {1, 13, 400, 2048}) {
    const Model model =
        make_model({Type(DType::f32, {Dim::symbol(), Dim::symbol(), 3, 1})}, [&](Builder& b, const Values& x) {
          const auto transform = [&](Value* signal, bool inverse, bool onesided) {
            return b.op(op::Fourier, {signal, b.integer(1), b.integer(length)},
                        {{"inverse", inverse}, {"onesided", onesided}});
          };
          Value *whole = transform(x[0], false, false), *half = transform(x[0], false, true);
          return Values{whole, half, transform(whole, true, false), transform(half, true, true)};
        });
    EXPECT_TRUE(compile_for(90, model).host_ops.empty());
    EXPECT_TRUE(matches_reference(model, {{random_tensor({2, 300, 3, 1}, 1)}}, Device::cuda)) << length;
  }
}

}  // namespace
}  // namespace treadle::core::test
