// Small groups would leave most of a tile empty, so neighbours run as one, with zeros between their weights.
#include <algorithm>

#include "cuda/conv/group_repair.cuh"
#include "cuda/conv/packed_gemm.h"
#include "cuda/ops/walk.h"

namespace treadle::core::cuda {
namespace {

using lower::FusedConv;

int64_t groups_to_merge(const Shape& weights, int64_t groups) {
  const int64_t filters = weights[0] / groups;
  int64_t best = 1;
  for (int64_t count = 2; count <= groups && count * filters <= kUnitColumns; ++count) {
    if (groups % count == 0) best = count;
  }
  return best;
}

Tensor block_diagonal(const Tensor& weights, int64_t groups, int64_t merged) {
  const Shape& shape = weights.shape;
  Tensor result(weights.dtype, {shape[0], shape[1], shape[2], shape[3] * merged});
  const int64_t bytes = shape[3] * size_of(weights.dtype), group_taps = shape.count(0, 3) / groups;
  for (int64_t tap = 0; tap < shape.count(0, 3); ++tap) {
    std::copy_n(weights.as<char>() + tap * bytes, bytes,
                result.as<char>() + (tap * merged + tap / group_taps % merged) * bytes);
  }
  return result;
}

class MergedGroups : public PackedGemm {
 public:
  MergedGroups(const Node& node, Target& target, const GemmLayer& layer)
      : PackedGemm(node, target, layer),
        conv_(FusedConv::of(node)),
        numerics_(layer.numerics),
        weights_(target.upload(node.input(lower::kGemmWeights)->constant()->floats())),
        bias_(upload_bias(node, target, 1, layer.groups * layer.columns)),
        repair_(target.function(numerics_.source("cuda/conv/group_repair.cuh", target.gpu()), "repair_groups")) {}

  void run(Call& call) const override {
    PackedGemm::run(call);
    const auto [rows, columns] = slides_of(call, conv_.window, false);
    const int64_t channels = call.in(0).shape[3];
    const GroupRepairArgs args{.x = call.in(0).data,
                               .weights = weights_,
                               .bias = bias_,
                               .out = numerics_.epilogue(call, nullptr),
                               .rows = rows,
                               .columns = columns,
                               .packs = call.out().count() / numerics_.run,
                               .window_rows = to_index(conv_.window[0].size),
                               .window_columns = to_index(conv_.window[1].size),
                               .group_channels = to_index(channels / conv_.groups),
                               .group_filters = to_index(call.out().shape[3] / conv_.groups),
                               .x_channels = to_index(channels)};
    CudaStream::of(call).launch(repair_, thread_each(args.packs), args);
  }

 private:
  FusedConv conv_;
  Numerics numerics_;
  const float *weights_, *bias_;
  const Function& repair_;
};

// Whether a NaN in the accumulators still shows in the output.
bool keeps_nan(const Activation& activation) { return activation.function != Unary::ThresholdedRelu; }

}  // namespace

std::unique_ptr<Kernel> make_merged_groups(const Node& node, Target& target) {
  const FusedConv conv = FusedConv::of(node);
  const Tensor& weights = *node.input(lower::kGemmWeights)->constant();
  const int64_t merged = groups_to_merge(weights.shape, conv.groups), groups = conv.groups / merged;
  if (merged == 1 || !keeps_nan(conv.activation)) return nullptr;
  GemmLayer layer{.weights = block_diagonal(weights, conv.groups, merged),
                  .groups = groups,
                  .columns = weights.shape[0] / groups,
                  .channels = weights.shape[3] * merged,
                  .conv = conv};
  layer.complete(node, target);
  return std::make_unique<MergedGroups>(node, target, layer);
}

}  // namespace treadle::core::cuda
