#include "cuda/gpu_test.h"
#include "support/samplings.h"
#include "vision/ctc_steps.h"
#include "vision/device_preprocess.h"

namespace treadle::core::test {
namespace {

using VisionOnGpu = GpuTest;

TEST_F(VisionOnGpu, PreprocessesAsTheHostDoes) { expect_preprocesses_as_the_host(Device::cuda); }

TEST_F(VisionOnGpu, ReadsAsTheHostDoes) { expect_reads_as_the_host(Device::cuda); }

TEST(CudaVision, LeavesNothingToTheHost) {
  const ImageSampling grey{.axes = "wh", .channels = 1, .is_cubic = true, .rounds = true, .dtype = DType::u8};
  for (const ImageSampling& how : {ImageSampling(), grey})
    EXPECT_TRUE(compile_for(75, vision::sampling_model(how)).host_ops.empty());
  EXPECT_TRUE(compile_for(75, vision::likeliest_classes(DType::f16, {true, false, true})).host_ops.empty());
}

}  // namespace
}  // namespace treadle::core::test
