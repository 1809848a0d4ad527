#include "cuda/ops/walk.h"
#include "cuda/registry.h"

namespace treadle::core::cuda {
namespace {

class RangeKernel : public Kernel {
 public:
  RangeKernel(const Node& node, Target& target) {
    const DType dtype = node.output()->dtype();
    Source source{"cuda/ops/range.cuh"};
    source.define("T", dtype).define("EXACT", is_float(dtype) ? DType::f64 : DType::i64);
    function_ = &target.function(source, "range");
  }

  void run(Call& call) const override {
    const View &start = call.in(0), &delta = call.in(2), &y = call.out();
    const uint32_t count = checked_count(y.shape);
    const auto launch = [&](auto first, auto step) {
      CudaStream::of(call).launch(*function_, thread_each(count), y.data, count, first, step);
    };
    is_float(y.dtype) ? launch(start.get(0), delta.get(0)) : launch(start.get_int(0), delta.get_int(0));
  }

 private:
  const Function* function_;
};

const KernelRegistration kKernel("Range", make_kernel<RangeKernel>);

}  // namespace
}  // namespace treadle::core::cuda
