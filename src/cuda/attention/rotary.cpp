#include "cuda/attention/rotary.cuh"

#include "cuda/attention/flash.h"
#include "cuda/ops/walk.h"
#include "cuda/registry.h"

namespace treadle::core::cuda {
namespace {

using lower::FusedRotary;

class RotaryKernel : public Kernel {
 public:
  RotaryKernel(const Node& node, Target& target)
      : function_(target.function(Source{"cuda/attention/rotary.cuh"}
                                      .define("T", node.input(FusedRotary::kX)->dtype())
                                      .define("TABLE", node.input(FusedRotary::kCos)->dtype())
                                      .define("Y", node.output()->dtype())
                                      .define("INTERLEAVED", node.attrs.flag("interleaved")),
                                  "rotary")) {}

  void run(Call& call) const override {
    const Shape& shape = call.out().shape;
    const auto table = [&](int input) { return head_tensor(lower::StridedOperand::of(call.in(input))); };
    const RotaryArgs args{.x = head_tensor(FusedRotary::x(call)),
                          .cos = table(FusedRotary::kCos),
                          .sin = table(FusedRotary::kSin),
                          .y = call.out().data,
                          .count = checked_count(shape) / 2,
                          .pairs = Divisor(shape[3] / 2),
                          .rows = Divisor(shape[2]),
                          .heads = Divisor(shape[1])};
    CudaStream::of(call).launch(function_, thread_each(args.count), args);
  }

 private:
  const Function& function_;
};

const NarrowRegistration kNarrow({FusedRotary::kOp, input_mask(FusedRotary::kX)});
const KernelRegistration kKernel(FusedRotary::kOp, make_kernel<RotaryKernel>);

}  // namespace
}  // namespace treadle::core::cuda
