// FusedConv and Dense as tiled GEMMs.
#include "cuda/conv/packed_gemm.h"
#include "cuda/registry.h"
#include "lower/joined_inputs.h"
#include "lower/lower.h"
#include "lower/patches.h"

namespace treadle::core::cuda {
namespace {

using lower::Dense;
using lower::FusedConv;

const Tensor& weights_of(const Node& node) { return *node.input(lower::kGemmWeights)->constant(); }

std::unique_ptr<Kernel> make_conv(const Node& node, Target& target) {
  for (const KernelFactory make : {make_depthwise, make_first_layer, make_merged_groups}) {
    if (auto kernel = make(node, target)) return kernel;
  }
  const FusedConv conv = FusedConv::of(node);
  const Tensor& weights = weights_of(node);
  GemmLayer layer{.weights = weights,
                  .groups = conv.groups,
                  .columns = weights.shape[0] / conv.groups,
                  .channels = weights.shape[3],
                  .conv = conv};
  layer.complete(node, target);
  return std::make_unique<PackedGemm>(node, target, layer);
}

std::unique_ptr<Kernel> make_dense(const Node& node, Target& target) {
  return std::make_unique<PackedGemm>(node, target, GemmLayer::dense(node, target));
}

// Rounding on the way into shared memory stalls on every step, so it beats a Cast only while there are few.
bool is_shallow(const Node& node, int input) {
  constexpr int64_t kDepth = 128;
  const Shape& weights = weights_of(node).shape;
  if (input == lower::kGemmResidual) return true;
  if (!lower::joined_parts(node).empty()) return false;          // all must have one dtype
  if (node.input(input)->producer(op::LayerNorm)) return false;  // whose kernel rounds for free
  return node.is(Dense::kOp) ? weights[0] <= kDepth
                             : weights[3] <= kFirstLayerChannels || weights.count(1, 4) <= kDepth;
}

void fuse_neighbours(Graph& graph, Target&) {
  lower::read_planar_inputs(graph, kFirstLayerChannels);
  lower::fuse_pools(graph);
}

constexpr uint32_t kNarrowInputs = ~input_mask(lower::kGemmWeights, lower::kGemmBias);

const LoweringRegistration kPatches(LoweringPhase::cells,
                                    [](Graph& graph, Target&) { lower::multiply_patches(graph, kFirstLayerChannels); });
const LoweringRegistration kLowering(LoweringPhase::fused, fuse_neighbours);
const NarrowRegistration kNarrowConv({FusedConv::kOp, kNarrowInputs, is_shallow});
const NarrowRegistration kNarrowDense({Dense::kOp, kNarrowInputs, is_shallow});
const KernelRegistration kConv(FusedConv::kOp, make_conv);
const KernelRegistration kDense(Dense::kOp, make_dense);

}  // namespace
}  // namespace treadle::core::cuda
