// LoadRows and StoreRows, on all threads.
#include "ops/state_rows.h"

#include "cpu/kernel.h"

namespace treadle::core::cpu {
namespace {

class RowsKernel final : public CpuKernel {
 public:
  RowsKernel(const Node&, Resources& resources) : CpuKernel(resources) {}

  void run(Call& call) const override {
    // Memory that is in no cache comes at a few bytes a cycle.
    constexpr int64_t kBytesPerCycle = 4;
    const int64_t rows = call.in(0).count();
    const bool stores = call.node().is(op::StoreRows);
    int64_t bytes = 0;
    for (int i = 1; i < call.input_count(); ++i)
      bytes += static_cast<int64_t>(stores ? call.in(i).bytes() : call.out(i - 1).bytes());
    pool_.split(rows, bytes / kBytesPerCycle, [&](Range part, int) { move_rows(call, part.begin, part.end); });
  }
};

const KernelRegistration kKernels{{op::LoadRows, make_kernel<RowsKernel>}, {op::StoreRows, make_kernel<RowsKernel>}};

}  // namespace
}  // namespace treadle::core::cpu
