// FusedConv and Dense as tiled GEMMs.
#include <algorithm>

#include "cuda/conv/packed_gemm.h"
#include "cuda/registry.h"
#include "lower/joined_inputs.h"
#include "lower/lower.h"

namespace treadle::core::cuda {
namespace {

using lower::Dense;
using lower::FusedConv;

const Tensor& weights_of(const Node& node) { return *node.input(lower::kGemmWeights)->constant(); }

// Small groups would leave most of a tile empty, so neighbours run as one, with zeros between their weights.
int64_t groups_to_merge(const Shape& weights, int64_t groups) {
  const int64_t filters = weights[0] / groups;
  int64_t best = 1;
  for (int64_t count = 2; count <= groups && count * filters <= kUnitColumns; ++count) {
    if (groups % count == 0) best = count;
  }
  return best;
}

Tensor block_diagonal(const Tensor& weights, int64_t groups, int64_t merged) {
  if (merged == 1) return weights;
  const Shape& shape = weights.shape;
  Tensor result(weights.dtype, {shape[0], shape[1], shape[2], shape[3] * merged});
  const int64_t bytes = shape[3] * size_of(weights.dtype), group_taps = shape.count(0, 3) / groups;
  for (int64_t tap = 0; tap < shape.count(0, 3); ++tap) {
    std::copy_n(weights.as<char>() + tap * bytes, bytes,
                result.as<char>() + (tap * merged + tap / group_taps % merged) * bytes);
  }
  return result;
}

std::unique_ptr<Kernel> make_gemm(const Node& node, Target& target, GemmLayer layer) {
  layer.numerics = Numerics::of(node, target, layer.columns);
  layer.bias = upload_bias(node, target, layer.groups, round_up(layer.columns, kUnitColumns), kWidestTile);
  return std::make_unique<PackedGemm>(node, target, layer);
}

std::unique_ptr<Kernel> make_conv(const Node& node, Target& target) {
  if (auto kernel = make_depthwise(node, target)) return kernel;
  if (auto kernel = make_first_layer(node, target)) return kernel;
  const FusedConv conv = FusedConv::of(node);
  const Tensor& weights = weights_of(node);
  const int64_t merged = groups_to_merge(weights.shape, conv.groups), groups = conv.groups / merged;
  return make_gemm(node, target,
                   {.weights = block_diagonal(weights, conv.groups, merged),
                    .groups = groups,
                    .columns = weights.shape[0] / groups,
                    .channels = weights.shape[3] * merged,
                    .conv = conv});
}

std::unique_ptr<Kernel> make_dense(const Node& node, Target& target) {
  const Tensor& weights = weights_of(node);
  return make_gemm(
      node, target,
      {.weights = weights, .depth_first = true, .columns = weights.shape[1], .channels = weights.shape[0]});
}

// Rounding on the way into shared memory stalls on every step, so it beats a Cast only while there are few.
bool is_shallow(const Node& node, int input) {
  constexpr int64_t kDepth = 128;
  const Shape& weights = weights_of(node).shape;
  if (input == lower::kGemmResidual) return true;
  return node.is(Dense::kOp) ? weights[0] <= kDepth
                             : weights[3] <= kFirstLayerChannels || weights.count(1, 4) <= kDepth;
}

void fuse_neighbours(Graph& graph, Target&) {
  lower::split_joined_inputs(graph);
  lower::read_planar_inputs(graph, kFirstLayerChannels);
  lower::fuse_pools(graph);
}

constexpr uint32_t kNarrowInputs = input_mask(lower::kGemmX, lower::kGemmResidual);

const LoweringRegistration kLowering(LoweringPhase::fused, fuse_neighbours);
const NarrowRegistration kNarrowConv({FusedConv::kOp, kNarrowInputs, is_shallow});
const NarrowRegistration kNarrowDense({Dense::kOp, kNarrowInputs, is_shallow});
const KernelRegistration kConv(FusedConv::kOp, make_conv);
const KernelRegistration kDense(Dense::kOp, make_dense);

}  // namespace
}  // namespace treadle::core::cuda
