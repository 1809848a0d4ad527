#include "cuda/backend.h"

#include <cstdlib>

#include "cuda/attention/lowering.h"
#include "cuda/conv/quantized.h"
#include "cuda/ops/group_norm.h"
#include "cuda/ops/quantize.h"
#include "cuda/registry.h"
#include "cuda/stream.h"
#include "lower/decompose.h"
#include "lower/joined_inputs.h"
#include "lower/lower.h"
#include "lower/quantized.h"
#include "ops/attention.h"

namespace treadle::core::cuda {
namespace {

class CudaBackend : public Backend {
 public:
  CudaBackend(const Gpu& gpu, const BackendOptions& options) : target_(gpu, options) {}

  Memory* memory() override { return &target_.memory(); }

  void lower(Graph& graph) override {
    const Gpu& gpu = target_.gpu();
    // A loop's one kernel takes only floats.
    const auto is_outermost = [&](const Node& node) { return &node.graph() == &graph; };
    lower::widen(graph);
    cache_in_loops(graph, target_.keep_fp32().empty() ? narrow_dtype(target_.precision()) : DType::f32);
    if (lower::has_op(graph, op::Dequantize))
      lower::quantize_gemms(graph,
                            [&](const Node& node) { return is_outermost(node) && has_quantized_kernel(node, gpu); });
    lower::decompose(graph, [&](const Node& node) {
      return keeps_attention(node, graph) || (is_outermost(node) && keeps_group_norm(node)) ||
             (is_outermost(node) && is_per_tensor(node));
    });
    run_steps(LoweringPhase::loops, graph, target_);
    run_steps(LoweringPhase::cells, graph, target_);
    lower::fuse_gemms(graph);
    lower::fuse_quantized(graph);
    lower::decompose(graph, [&](const Node& node) {
      return node.is_any({op::Attention, op::Rotary}) || has_conversion_kernel(node, gpu);
    });
    fuse_attention(graph);
    run_steps(LoweringPhase::fused, graph, target_);
    lower::read_joined_inputs(graph);
    target_.keep_exact(lower::apply_precision(graph, {target_.precision(), target_.keep_fp32(), find_narrow_op}));
    run_steps(LoweringPhase::narrowed, graph, target_);
    lower::group_elementwise(graph, [](const Node&) { return true; });
    run_steps(LoweringPhase::last, graph, target_);
  }

  std::unique_ptr<Kernel> kernel(const Node& node) override {
    const KernelFactory factory = find_factory(node.op().custom ? kCustomPrefix : node.op().name);
    return factory ? factory(node, target_) : nullptr;
  }

  void finish() override { target_.finish(); }

  std::unique_ptr<Stream> stream() override {
    require(target_.gpu().is_present, "the engine was only compiled for sm_{}; unset TREADLE_CUDA_TARGET to run it",
            target_.gpu().architecture);
    return std::make_unique<CudaStream>(target_);
  }

  KernelChoices choices() const override { return target_.choices(); }

 private:
  Target target_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Gpu& gpu, const BackendOptions& options) {
  return std::make_unique<CudaBackend>(gpu, options);
}

}  // namespace treadle::core::cuda

extern "C" treadle::core::Backend* treadle_make_cuda_backend(const treadle::core::BackendOptions& options) {
  using treadle::core::cuda::Gpu;
  const char* target = std::getenv("TREADLE_CUDA_TARGET");
  return treadle::core::cuda::make_backend(target ? Gpu::described(std::atoi(target)) : Gpu::present(), options)
      .release();
}
