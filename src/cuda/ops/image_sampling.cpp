#include "ops/image_sampling.h"

#include <algorithm>

#include "cuda/ops/image_sampling.cuh"
#include "cuda/ops/walk.h"
#include "cuda/registry.h"

namespace treadle::core::cuda {
namespace {

static_assert(sizeof(SampledWindow) == sizeof(ImageWindow));

std::string index_code(const std::string& axes) {
  std::string code = "int64_t{0}";
  for (const char axis : axes)
    code = fmt::format("({} * {} + ({}))", code,
                       axis == 'c'   ? "CHANNELS"
                       : axis == 'h' ? "window.height"
                                     : "window.width",
                       axis);
  return code;
}

class ImageSamplingKernel : public Kernel {
 public:
  ImageSamplingKernel(const Node& node, Target& target) : how_(ImageSampling::of(node.attrs)) {
    Source source{"cuda/ops/image_sampling.cuh"};
    source.define("Y", how_.dtype).define("CHANNELS", how_.channels).define("BGR", how_.is_bgr);
    source.define("CUBIC", how_.is_cubic).define("ROUNDS", how_.rounds).define("INDEX(c, h, w)", index_code(how_.axes));
    function_ = &target.function(source, "sample_images");
  }

  Use use(int input) const override { return input < 2 ? Use::data : Use::shape; }

  void run(Call& call) const override {
    constexpr int64_t kMostBlocks = 65535;
    ImageSamplingArgs args{call.in(0).as<uint8_t>(), call.in(1).as<SampledWindow>(), call.out().data,
                           static_cast<float>(how_.fill)};
    std::ranges::copy(how_.mean, args.mean);
    std::ranges::copy(how_.scale, args.scale);
    const int64_t windows = call.in(1).shape[0];
    const int64_t blocks = divide_up(call.out().count(), windows * how_.channels * kWalkThreads);
    CudaStream::of(call).launch(*function_, {.grid = {windows, std::min(blocks, kMostBlocks)}, .threads = kWalkThreads},
                                args);
  }

 private:
  ImageSampling how_;
  const Function* function_;
};

const KernelRegistration kKernel(ImageSampling::kOp, make_kernel<ImageSamplingKernel>);

}  // namespace
}  // namespace treadle::core::cuda
