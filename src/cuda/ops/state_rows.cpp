#include "cuda/ops/state_rows.cuh"

#include "cuda/ops/walk.h"
#include "cuda/registry.h"
#include "ops/state_rows.h"

namespace treadle::core::cuda {
namespace {

class StateRowsKernel : public Kernel {
 public:
  StateRowsKernel(const Node& node, Target& target)
      : stores_(node.is(op::StoreRows)), function_(target.function({"cuda/ops/state_rows.cuh"}, "move_rows")) {}

  Use use(int input) const override { return stores_ || input == 0 ? Use::data : Use::shape; }

  void run(Call& call) const override {
    constexpr int kThreads = 64;
    const Ints& axes = call.attrs().ints("axes");
    StateRowsArgs args{.records = call.in(0).as<char*>(), .flags = stores_ ? call.out().as<bool>() : nullptr};
    const auto launch = [&] {
      CudaStream::of(call).launch(function_, {.grid = {call.in(0).count()}, .threads = kThreads}, args);
      args.count = 0;
      args.adds_to_flags = stores_;
    };
    int64_t offset = 0;
    for (int i = 0; i < std::ssize(axes); ++i) {
      if (args.count == kStatesAtOnce) launch();
      const View& state = stores_ ? call.in(i + 1) : call.out(i);
      const int axis = static_cast<int>(axes[i]), element_bytes = size_of(state.dtype);
      const int64_t run_bytes = state.shape.count(axis + 1, state.rank()) * element_bytes;
      const int64_t bytes = state.shape.count(0, axis) * run_bytes;
      const int unit = common_power(run_bytes, kPackBytes);
      const bool is_checked = stores_ && call.attrs().ints("checked")[i] != 0 && is_float(state.dtype);
      args.states[args.count++] = {state.as<char>(),          offset, checked_count({bytes / unit}),
                                   Divisor(run_bytes / unit), unit,   is_checked ? element_bytes : 0};
      offset += static_cast<int64_t>(aligned_in_record(bytes));
    }
    launch();
  }

 private:
  bool stores_;
  const Function& function_;
};

const KernelRegistration kLoad(op::LoadRows, make_kernel<StateRowsKernel>);
const KernelRegistration kStore(op::StoreRows, make_kernel<StateRowsKernel>);

}  // namespace
}  // namespace treadle::core::cuda
