#include "cpu/backend.h"

#include <map>

#include "cpu/instruction.h"
#include "cpu/kernel.h"
#include "cpu/lowering.h"
#include "cpu/machine.h"
#include "cpu/narrow/select.h"
#include "cpu/subnormals.h"
#include "lower/quantized.h"

namespace treadle::core::cpu {
namespace {

std::map<std::string_view, KernelMaker>& kernel_makers() {
  static std::map<std::string_view, KernelMaker> makers;
  return makers;
}

class CpuStream final : public Stream {
 public:
  explicit CpuStream(ThreadPool& pool) : pool_(pool) {}
  void begin() override { pool_.enter(); }
  void end() noexcept override { pool_.leave(); }

 private:
  ThreadPool& pool_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options)
      : options_(options),
        resources_{chosen_routines(), ThreadPool(options.threads > 0 ? options.threads : usable_cores())} {}

  void lower(Graph& graph) override {
    lower_graph(graph, options_);
    pack_early(graph);
  }

  std::unique_ptr<Kernel> kernel(const Node& node) override {
    if (auto early = packed_early_.extract(&node)) return std::move(early.mapped());
    const auto found = kernel_makers().find(has_instruction(node) ? lower::Elementwise::kOp : node.op().handle());
    return found == kernel_makers().end() ? nullptr : flush_subnormals(node, found->second(node, resources_));
  }

  std::unique_ptr<Stream> stream() override { return std::make_unique<CpuStream>(resources_.pool); }

 private:
  // Lowering reorders, unpacks or rounds a copy of a layer's weights. To let go of each as soon as it is packed, its
  // kernel is made here, and the graph keeps only a stand-in whose pages are never touched.
  void pack_early(Graph& graph) {
    // Sweeping walks the whole graph, so it waits until there is something worth freeing.
    constexpr size_t kWorthFreeing = size_t{1} << 20;
    size_t unswept = 0;
    for (Node* node : graph.nodes()) {
      const bool is_rounded = node->is(lower::Dense::kOp) && has_bfloat_weights(*node);
      if (!node->is(lower::FusedConv::kOp) && !lower::QuantizedGemm::is(*node) && !is_rounded) continue;
      packed_early_.emplace(node, kernel(*node));
      Value* weights = node->input(lower::kGemmWeights);
      const Shape shape = weights->constant()->shape;
      const Tensor stand_in({weights->dtype(), shape, untouched_->allocate(shape.count())}, untouched_);
      node->set_input(lower::kGemmWeights, Builder(*node).constant(stand_in));
      if (!weights->is_used() && weights->producer(op::Const)) graph.erase(*weights->producer());
      unswept += shape.count() * sizeof(float);
      if (unswept < kWorthFreeing) continue;
      graph.sweep();
      unswept = 0;
    }
  }

  BackendOptions options_;
  Resources resources_;
  std::map<const Node*, std::unique_ptr<Kernel>> packed_early_;
  std::shared_ptr<WeightStore> untouched_ = std::make_shared<WeightStore>();
};

}  // namespace

KernelRegistration::KernelRegistration(std::initializer_list<std::pair<const std::string_view, KernelMaker>> makers) {
  kernel_makers().insert(makers);
}

std::unique_ptr<Backend> make_backend(const BackendOptions& options) { return std::make_unique<CpuBackend>(options); }

}  // namespace treadle::core::cpu
