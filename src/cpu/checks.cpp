// The checks read a few integers, so their reference kernels are as quick as any.
#include "ops/checks.h"

#include "cpu/kernel.h"

namespace treadle::core::cpu {
namespace {

class CheckKernel final : public CpuKernel {
 public:
  CheckKernel(const Node& /*node*/, Resources& resources) : CpuKernel(resources) {}

  void run(Call& call) const override { call.node().op().reference(call); }
};

const KernelRegistration kKernels{{op::CheckLengths, make_kernel<CheckKernel>},
                                  {op::CheckDivisor, make_kernel<CheckKernel>}};

}  // namespace
}  // namespace treadle::core::cpu
