#include "cpu/backend.h"

#include <map>

#include "cpu/instruction.h"
#include "cpu/kernel.h"
#include "cpu/lowering.h"
#include "cpu/machine.h"

namespace treadle::cpu {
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
  explicit CpuBackend(int threads) : resources_{chosen_routines(), ThreadPool(threads)} {}

  void lower(Graph& graph) override { lower_graph(graph); }

  std::unique_ptr<Kernel> kernel(const Node& node) override {
    const auto found = kernel_makers().find(has_instruction(node) ? lower::Elementwise::kName : node.op().name);
    return found == kernel_makers().end() ? nullptr : found->second(node, resources_);
  }

  std::unique_ptr<Stream> stream() override { return std::make_unique<CpuStream>(resources_.pool); }

 private:
  Resources resources_;
};

}  // namespace

KernelRegistration::KernelRegistration(std::initializer_list<std::pair<const std::string_view, KernelMaker>> makers) {
  kernel_makers().insert(makers);
}

std::unique_ptr<Backend> make_backend(const BackendOptions& options) {
  return std::make_unique<CpuBackend>(options.threads > 0 ? options.threads : usable_cores());
}

}  // namespace treadle::cpu
