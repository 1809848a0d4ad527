// GroupNorm as a kernel for its statistics, and elementwise ops that join the activation after it.
#include "cuda/ops/group_norm.h"

#include <algorithm>
#include <numeric>

#include "cuda/conv/layer.h"
#include "cuda/ops/group_norm.cuh"
#include "cuda/registry.h"
#include "ir/inference.h"
#include "lower/rewrite.h"
#include "ops/compose.h"
#include "ops/group_norm.h"

namespace treadle::core::cuda {
namespace {

// GroupStatistics(x [N, ..., C]){groups, epsilon} gives each channel its group's mean and inverse deviation, as
// float32 [N, 1..., C].
constexpr OpHandle kStatistics{"GroupStatistics"};

void infer_statistics(Inference& in) {
  Dims dims = in.in(0).dims();
  std::fill(dims.begin() + 1, dims.end() - 1, 1);
  for (const int output : {0, 1}) in.set(output, Type(DType::f32, dims));
}

void lower_group_norm(Node& node) {
  static const OpDef op{.name = kStatistics, .attrs = {{"groups", 0}, {"epsilon", 0.0}}, .infer = infer_statistics};
  if (!node.is(op::GroupNorm)) return;
  Builder b(node);
  Value* x = move_axis(b, node.input(0), 1, -1);
  const Node& statistics = b.node(op, {x}, node.attrs);
  Value* y = mul(b, sub(b, x, statistics.output(0)), statistics.output(1));
  if (node.input(1)) y = mul(b, y, node.input(1));
  if (node.input(2)) y = add(b, y, node.input(2));
  lower::replace_node(node, move_axis(b, y, -1, 1));
}

class StatisticsKernel : public Kernel {
 public:
  StatisticsKernel(const Node& node, Target& target)
      : width_(std::gcd(node.input(0)->dims().back().value(), 4)), gpu_(target.gpu()) {
    const Source source = Source{"cuda/ops/group_norm.cuh"}.define("X", node.input(0)->dtype()).define("WIDTH", width_);
    sum_ = &target.function(source, "sum_channels");
    join_ = &target.function(source, "join_groups");
  }

  size_t bind(Call& call) const override { return call.out().count() * args_of(call).chunks * 2 * sizeof(float); }

  void run(Call& call) const override {
    const GroupStatisticsArgs args = args_of(call);
    if (args.positions == 0) return;  // then nothing reads the results
    const int64_t rows = call.in(0).shape[0];
    CudaStream& stream = CudaStream::of(call);
    stream.launch(*sum_, {.grid = {rows, args.chunks, runs_of(args.channels)}, .threads = kStatisticsWarps * 32}, args);
    stream.launch(*join_, {.grid = {rows * args.channels / args.group_channels}, .threads = 32}, args);
  }

 private:
  int64_t runs_of(int64_t channels) const { return divide_up(channels, 32 * width_); }

  GroupStatisticsArgs args_of(const Call& call) const {
    constexpr int64_t kBlocksPerMultiprocessor = 4, kFewestPositions = 64;
    const Shape& shape = call.in(0).shape;
    const int positions = to_index(shape.count(1, shape.rank() - 1)), channels = to_index(shape.back());
    const int64_t wanted = divide_up(kBlocksPerMultiprocessor * gpu_.multiprocessors, shape[0] * runs_of(channels));
    const int chunk_positions = to_index(std::max<int64_t>(divide_up(positions, wanted), kFewestPositions));
    const int64_t groups = call.attrs().integer("groups");
    return {.x = call.in(0).data,
            .partials = static_cast<float*>(call.scratch()),
            .means = call.out(0).as<float>(),
            .factors = call.out(1).as<float>(),
            .positions = positions,
            .channels = channels,
            .chunks = divide_up(positions, chunk_positions),
            .chunk_positions = chunk_positions,
            .group_channels = groups == 0 ? 1 : to_index(channels / groups),
            .epsilon = call.attrs().real("epsilon")};
  }

  int64_t width_;
  const Gpu& gpu_;
  const Function *sum_, *join_;
};

const LoweringRegistration kLowering(LoweringPhase::cells,
                                     [](Graph& graph, Target&) { lower::rewrite_nodes(graph, lower_group_norm); });
const NarrowRegistration kNarrow({kStatistics, input_mask(0), [](const Node&, int) { return true; }});
const KernelRegistration kKernel(kStatistics, make_kernel<StatisticsKernel>);

}  // namespace

bool keeps_group_norm(const Node& node) {
  if (!node.is(op::GroupNorm) || node.output()->dtype() != DType::f32 || !node.output()->type.has_rank()) return false;
  const Dims& dims = node.output()->dims();
  if (dims.size() < 3 || dims.size() > 4 || !dims[1].is_constant() || dims[1] == 0) return false;
  const Node* source = node.input(0)->producer();
  while (source &&
         (source->op().has(kElementwise) || source->is_any({op::Concat, op::Resize, op::Transpose, op::GroupNorm})))
    source = source->input(0)->producer();
  return source && source->is_any({op::Conv, op::ConvTranspose});
}

}  // namespace treadle::core::cuda
