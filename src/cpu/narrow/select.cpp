#include "cpu/narrow/select.h"

#include "cpu/narrow/layer.h"
#include "lower/attention.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

// With less depth than this, gathering the rows costs more than bfloat16 saves.
constexpr int64_t kMinBfloatDepth = 32;
// How many times faster than float32 a microkernel must multiply to beat Winograd's algorithm.
constexpr int kWinogradGain = 3;

bool reads_one_channel(const Node& node) {
  const QuantizedGemm gemm = QuantizedGemm::of(node);
  return gemm.groups > 1 && node.input(kGemmWeights)->dims()[3] == 1;
}

bool prefers_bfloat(const Node& node, const Routines& routines) {
  const NarrowKernel* kernel =
      node.is_any({FusedConv::kOp, Dense::kOp}) ? find_microkernel(routines, DType::bf16) : nullptr;
  if (kernel == nullptr || node.input(kGemmX)->dtype() != DType::f32) return false;
  const Shape& weights = node.input(kGemmWeights)->constant()->shape;
  if (node.is(Dense::kOp)) return weights[0] >= kMinBfloatDepth;
  if (weights.count(1, 4) < kMinBfloatDepth || (FusedConv::of(node).groups > 1 && weights[3] == 1)) return false;
  return winograd_tile(node) < 4 || kernel->depth_per_cycle > kWinogradGain * routines.depth_per_cycle;
}

std::unique_ptr<Kernel> make_quantized(const Node& node, Resources& resources) {
  if (QuantizedGemm::of(node).block > 0) return make_weight_only_dense(node, resources);
  if (reads_one_channel(node)) return make_quantized_depthwise(node, resources);
  const NarrowKernel& kernel = *find_microkernel(resources.routines, DType::i8);
  if (std::unique_ptr<Kernel> winograd = make_word_winograd(node, resources, kernel)) return winograd;
  const NarrowSource weights = weights_of(node, QuantizedGemm::of(node), *node.input(kGemmWeights)->constant(), 0);
  return make_narrow_gemm(node, resources, fastest_for(kernel, weights));
}

const KernelRegistration kKernels{{QuantizedGemm::kConv, make_quantized}, {QuantizedGemm::kDense, make_quantized}};

}  // namespace

bool has_quantized_kernel(const Node& node, const Routines& routines) {
  const QuantizedGemm gemm = QuantizedGemm::of(node);
  if (gemm.block > 0) return true;
  if (gemm.fp8 || find_microkernel(routines, DType::i8) == nullptr) return false;
  return !reads_one_channel(node) || node.input(kGemmWeights)->dims()[0] == gemm.groups;
}

bool has_conversion_kernel(const Node& node) {
  return node.is(op::DynamicQuantize) ||
         (is_per_tensor(node) && !(node.is(op::Quantize) && node.attrs.flag("ties_up")));
}

void round_weights(Node& node, const Routines& routines) {
  if (node.is(FusedAttention::kOp)) node.attrs.set({"bfloat16", true});
  if (!prefers_bfloat(node, routines)) return;
  Builder b(node);
  node.set_input(kGemmWeights, b.constant(to_bfloat(*node.input(kGemmWeights)->constant())));
}

Tensor to_bfloat(const Tensor& floats) {
  Tensor rounded(DType::bf16, floats.shape);
  std::transform(floats.as<float>(), floats.as<float>() + floats.count(), rounded.as<uint16_t>(), float_to_bfloat);
  return rounded;
}

bool has_bfloat_weights(const Node& node) {
  return node.input(kGemmX)->dtype() == DType::f32 && node.input(kGemmWeights)->dtype() == DType::bf16;
}

std::unique_ptr<Kernel> make_bfloat_kernel(const Node& node, Resources& resources) {
  return make_narrow_gemm(node, resources, *find_microkernel(resources.routines, DType::bf16));
}

}  // namespace treadle::core::cpu
