// Softmax to bytes. A few rows at a time are floats, in the nearest cache.
#include "cpu/narrow/byte_ops.h"

namespace treadle::core::cpu {
namespace {

class ByteSoftmaxKernel final : public CpuKernel {
 public:
  ByteSoftmaxKernel(const Node& node, Resources& resources)
      : CpuKernel(resources), narrow_(narrow_routines(routines_)), op_(ByteOp::of(node)) {}

  size_t bind(Call& call) const override {
    return call.state<Scratch>().plan(0, std::max(call.out().shape.back(), kBlockFloats), pool_.threads());
  }

  void run(Call& call) const override {
    const View &x = call.in(0), &y = call.out();
    if (y.count() == 0) return;
    const int64_t width = y.shape.back(), block = std::max<int64_t>(kBlockFloats / width, 1);
    pool_.split(y.count() / width, kPasses * pass_cycles(y.count()), [&](Range part, int worker) {
      float* floats = call.state<Scratch>().of(call, worker);
      for (int64_t row = part.begin; row < part.end; row += block) {
        const int64_t rows = std::min(block, part.end - row), first = row * width;
        const bool is_float = op_.inputs[0].is_float();
        if (!is_float) narrow_.dequantize(x.as<uint8_t>() + first, floats, rows * width, op_.inputs[0]);
        routines_.softmax_rows(false, {is_float ? x.as<float>() + first : floats, width}, {floats, width}, rows, width);
        narrow_.quantize(floats, y.as<uint8_t>() + first, rows * width, op_.output);
      }
    });
  }

 private:
  static constexpr int64_t kBlockFloats = 2048, kPasses = 10;

  NarrowRoutines narrow_;
  ByteOp op_;
};

const KernelRegistration kKernels{{ByteOp::kSoftmax, make_kernel<ByteSoftmaxKernel>}};

}  // namespace
}  // namespace treadle::core::cpu
