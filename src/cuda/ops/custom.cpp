#include "cuda/registry.h"
#include "cuda/stream.h"
#include "runtime/custom_call.h"

namespace treadle::core::cuda {
namespace {

class CustomKernel : public Kernel {
 public:
  bool is_recordable() const override { return false; }

  void run(Call& call) const override {
    const CustomCall arguments(call, Place::gpu);
    arguments.guard([&] { call.node().op().custom->cuda(arguments.get(), CudaStream::of(call).for_foreign_work()); });
  }
};

const KernelRegistration kKernel(kCustomPrefix, [](const Node& node, Target&) -> std::unique_ptr<Kernel> {
  return node.op().custom->cuda ? std::make_unique<CustomKernel>() : nullptr;
});

}  // namespace
}  // namespace treadle::core::cuda
