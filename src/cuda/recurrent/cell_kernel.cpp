// The kernel of the persistent ops: a few programs, of which the batch size picks one.

#include <algorithm>

#include "cuda/recurrent/cell_op.h"
#include "cuda/recurrent/cell_program.h"
#include "cuda/registry.h"

namespace treadle::core::cuda::recurrent {
namespace {

template <class T>
const T* input_or_null(const Call& call, int input) {
  return call.has(input) ? call.in(input).as<T>() : nullptr;
}

class CellKernel : public Kernel {
 public:
  CellKernel(const Node& node, Target& target) : gpu_(target.gpu()), sizes_(CellSizes::of(node, layer_count(node))) {
    const auto all = cell_candidates(sizes_, target.precision(node), gpu_);
    require(!all.empty(), "a state of {} elements does not fit this GPU's shared memory; use the CPU", sizes_.state);
    candidates_ = shortlist(all, node.output()->dims()[1], gpu_);
    for (const Candidate& candidate : candidates_) programs_.emplace_back(node, candidate, target);
  }

  Use use(int input) const override {
    return std::ranges::count(kWeightInputs, input % kRecurrentInputCount) > 0 ? Use::shape : Use::data;
  }

  size_t bind(Call& call) const override {
    const Shape& x = call.in(kRecurrentX).shape;
    return programs_[choice(call)].history_bytes(x[0], x[1]);
  }

  void run(Call& call) const override {
    const View& x = call.in(kRecurrentX);
    CellArguments arguments{.projected = x.data,
                            .lengths = input_or_null<int32_t>(call, kRecurrentLengths),
                            .mask = input_or_null<bool>(call, kRecurrentMask),
                            .y = call.out().data,
                            .history = call.scratch(),
                            .steps = x.shape[0],
                            .rows = x.shape[1]};
    const int states = state_count(sizes_.cell);
    for (int layer = 0; layer < sizes_.layers; ++layer) {
      arguments.layers[layer] = {input_or_null<float>(call, layer_input(layer, kRecurrentH0)),
                                 input_or_null<float>(call, layer_input(layer, kRecurrentC0)),
                                 call.out(1 + layer * states).as<float>(),
                                 states == 2 ? call.out(2 + layer * states).as<float>() : nullptr};
    }
    programs_[choice(call)].launch(CudaStream::of(call), arguments);
  }

  std::string describe(Call& call) const override {
    const std::string layers = sizes_.layers > 1 ? fmt::format(" x{}", sizes_.layers) : "";
    return fmt::format("{}{} ({})", sizes_.cell.op_name(), layers, to_string(candidates_[choice(call)].layout.tiling));
  }

 private:
  size_t choice(const Call& call) const {
    return &cheapest(candidates_, call.in(kRecurrentX).shape[1], gpu_) - candidates_.data();
  }

  const Gpu& gpu_;
  CellSizes sizes_;
  std::vector<Candidate> candidates_;
  std::vector<CellProgram> programs_;
};

struct Registration {
  explicit Registration(std::string_view op) : kernel(op, make_kernel<CellKernel>), narrow({op}) {}

  KernelRegistration kernel;
  NarrowRegistration narrow;
};

const Registration kLstm(kPersistentOps[0]), kGru(kPersistentOps[1]), kRnn(kPersistentOps[2]);

}  // namespace
}  // namespace treadle::core::cuda::recurrent
