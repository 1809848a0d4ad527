// Replaces the loops that the compiler can take, and runs them.

#include "cuda/recurrent/loop_plan.h"
#include "cuda/recurrent/loop_program.h"
#include "cuda/registry.h"
#include "lower/rewrite.h"
#include "ops/compose.h"
#include "ops/control_flow.h"

namespace treadle::core::cuda::recurrent {
namespace {

// In cycles: an iteration of the same loop as ordinary kernels, which cost a launch each but have the whole GPU to read
// their weights with.
double cost_of_launches(const CompiledLoop& loop, const Gpu& gpu) {
  constexpr double kLaunchCycles = 5000, kBytesPerCycle = 16;  // the latter for each multiprocessor
  double bytes = 0;
  for (const Tensor& matrix : loop.matrices) bytes += static_cast<double>(matrix.bytes());
  const auto launches = static_cast<double>(2 + 2 * loop.op.matrices + loop.op.reducers);
  return kLaunchCycles * launches + bytes / (kBytesPerCycle * gpu.multiprocessors);
}

void lower_loop(Node& node, const Target& target) {
  const std::optional<CompiledLoop> loop = node.is(op::Loop) ? compile_loop(node) : std::nullopt;
  if (!loop) return;
  // The widest weights that it may be given, since it is not yet known whether its results may be rounded.
  const auto candidates = loop_candidates(loop->op, loop->matrices, Precision::fp32, target.gpu());
  if (candidates.empty() || cheapest(candidates, 1, target.gpu()).step > cost_of_launches(*loop, target.gpu())) return;

  Builder builder(node);
  const LoopPorts ports = LoopPorts::of(node);
  const auto scalar = [&](Value* value) { return reshape(builder, value, Ints{1}); };
  Values sizes{scalar(ports.count != nullptr ? ports.count : axis_size(builder, ports.sliced[0].value, 0))};
  for (const auto& port : ports.stacked) sizes.push_back(port.length != nullptr ? scalar(port.length) : sizes[0]);

  Values inputs{int_vector(builder, sizes)};
  inputs.insert(inputs.end(), ports.carried.begin(), ports.carried.end());
  for (const auto& port : ports.sliced) inputs.push_back(port.value);
  for (Value* value : loop->fixed)
    inputs.push_back(value->constant() != nullptr ? builder.constant(*value->constant()) : value);
  for (const Tensor& matrix : loop->matrices) inputs.push_back(builder.constant(matrix));
  const Node& persistent = loop->op.add(builder, inputs);
  for (int i = 0; i < node.output_count(); ++i) node.graph().replace(node.output(i), persistent.output(i));
}

void lower_loops(Graph& graph, Target& target) {
  lower::rewrite_nodes(graph, [&](Node& node) { lower_loop(node, target); });
}

class LoopKernel : public Kernel {
 public:
  LoopKernel(const Node& node, Target& target)
      : gpu_(target.gpu()),
        op_(PersistentLoop::of(node)),
        first_matrix_(static_cast<int>(std::ssize(node.inputs()) - op_.matrices)) {
    const Precision precision = target.precision(node);
    const auto all = loop_candidates(op_, matrices_of(node), precision, gpu_);
    require(!all.empty(), "the loop does not fit this GPU in {}; use fp32", to_string(precision));
    const Dim rows = op_.batch_axis < 0 ? 1 : node.input(1 + op_.batch_carried)->dims()[op_.batch_axis];
    candidates_ = shortlist(all, rows, gpu_);
    for (const Candidate& candidate : candidates_) programs_.emplace_back(node, candidate.layout, target);
  }

  Use use(int input) const override { return input >= first_matrix_ ? Use::shape : Use::data; }

  void run(Call& call) const override {
    LoopKernelArguments arguments{.iterations = call.in(0).get_int(0), .rows = rows_of(call)};
    int port = 0;
    const auto pass = [&](const View& view) {
      arguments.ports[port++] = {view.data, view.rank() > 0 ? view.shape[0] : 1};
    };
    for (int i = 0; i < call.output_count(); ++i) pass(call.out(i));
    for (int i = 1; i < first_matrix_; ++i) pass(call.in(i));

    CudaStream& stream = CudaStream::of(call);
    for (auto i = static_cast<int>(op_.carried); i < call.output_count(); ++i) {
      if (call.out(i).shape[0] > arguments.iterations && call.out(i).bytes() > 0)
        stream.zero(call.out(i).data, call.out(i).bytes());
    }
    // The host may have rewritten what the last single step read.
    if (arguments.iterations == 1) stream.keep_apart();
    programs_[choice(call)].launch(stream, arguments);
  }

  std::string describe(Call& call) const override {
    return fmt::format("Loop ({})", to_string(candidates_[choice(call)].layout.tiling));
  }

 private:
  int64_t rows_of(const Call& call) const {
    return op_.batch_axis < 0
               ? 1
               : call.in(1 + static_cast<int>(op_.batch_carried)).shape[static_cast<int>(op_.batch_axis)];
  }
  size_t choice(const Call& call) const { return &cheapest(candidates_, rows_of(call), gpu_) - candidates_.data(); }

  const Gpu& gpu_;
  PersistentLoop op_;
  int first_matrix_;
  std::vector<Candidate> candidates_;
  std::vector<LoopProgram> programs_;
};

const LoweringRegistration kLowering(LoweringPhase::loops, lower_loops);
const KernelRegistration kKernel(PersistentLoop::kOp, make_kernel<LoopKernel>);

}  // namespace
}  // namespace treadle::core::cuda::recurrent
