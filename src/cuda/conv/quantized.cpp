// QuantizedConv and QuantizedDense as GEMMs of int8 or fp8, with their scales in the epilogue.
#include "cuda/conv/quantized.h"

#include <algorithm>

#include "cuda/conv/packed_gemm.h"
#include "cuda/ops/quantize.h"
#include "cuda/registry.h"
#include "lower/quantized.h"

namespace treadle::core::cuda {
namespace {

using lower::QuantizedGemm;

Operand operand_for(const Node& node) {
  if (QuantizedGemm::of(node).fp8) return Operand::e4m3;
  return node.input(lower::kGemmX)->dtype() == DType::u8 ? Operand::u8 : Operand::s8;
}

bool is_padded(const WindowAxis& axis) {
  return axis.pad_begin + axis.pad_end > 0 || (axis.padding != WindowAxis::Padding::given && axis.size > 1);
}

const float* upload_per_channel(std::vector<float> values, Target& target) {
  values.resize(round_up(values.size(), kUnitColumns) + kWidestTile);
  return target.upload(values);
}

std::unique_ptr<Kernel> make_quantized(const Node& node, Target& target) {
  const QuantizedGemm gemm = QuantizedGemm::of(node);
  const lower::SignedWeights weights(node);
  const auto vector = [&](int input) { return node.input(input)->constant()->floats(); };
  GemmLayer layer{.weights = weights.values, .columns = weights.values.shape[0]};
  layer.channels = gemm.is_conv ? node.input(lower::kGemmWeights)->constant()->shape[3] : weights.values.shape[1];
  if (gemm.is_conv) layer.conv = lower::FusedConv{.window = gemm.window};

  Numerics& numerics = layer.numerics = Numerics::of(node, target, layer.columns);
  numerics.multiplies = operand_for(node);
  numerics.activation = gemm.activation;
  numerics.scaling = {{"ROUNDS", gemm.rounds ? "1" : "0"}};
  if (gemm.residual) numerics.scaling.emplace_back("DEQUANTIZE", dequantize_code(*gemm.residual));
  numerics.output = gemm.output;

  const std::vector<float> scales = vector(lower::kGemmScale);
  std::vector<float> biases = vector(lower::kGemmBias);
  for (size_t m = 0; gemm.x_zero_point != 0 && m < biases.size(); ++m)
    biases[m] = static_cast<float>(biases[m] - static_cast<double>(gemm.x_zero_point) * weights.sums[m] * scales[m]);
  layer.bias = upload_per_channel(biases, target);
  layer.scales = {.scale = upload_per_channel(scales, target),
                  .post_scale = gemm.rounds ? upload_per_channel(vector(lower::kGemmPostScale), target) : nullptr,
                  .post_bias = gemm.rounds ? upload_per_channel(vector(lower::kGemmPostBias), target) : nullptr,
                  .low = static_cast<float>(gemm.low),
                  .high = static_cast<float>(gemm.high),
                  .residual = byte_scale(gemm.residual.value_or(Quantization()))};
  return std::make_unique<PackedGemm>(node, target, layer);
}

// A norm rounds its result for nothing, and cannot overflow.
bool reads_float32(const Node& node, int input) { return !node.input(input)->producer(op::LayerNorm); }

const NarrowRegistration kNarrowConv({QuantizedGemm::kConv, input_mask(lower::kGemmResidual), reads_float32});
const NarrowRegistration kNarrowDense({QuantizedGemm::kDense, input_mask(lower::kGemmResidual), reads_float32});
const KernelRegistration kConv(QuantizedGemm::kConv, make_quantized);
const KernelRegistration kDense(QuantizedGemm::kDense, make_quantized);

}  // namespace

bool has_quantized_kernel(const Node& node, const Gpu& gpu) {
  const QuantizedGemm gemm = QuantizedGemm::of(node);
  if (gemm.block != 0 || gemm.groups != 1 || node.input(lower::kGemmDynamicScale)) return false;
  if (!mma_traits(operand_for(node)).runs_on(gpu)) return false;
  // The loaders pad with zeros, and move 16 channels at a time.
  if (gemm.x_zero_point != 0 && std::ranges::any_of(gemm.window, is_padded)) return false;
  const lower::SignedWeights weights(node);
  const int64_t channels =
      gemm.is_conv ? node.input(lower::kGemmWeights)->constant()->shape[3] : weights.values.shape[1];
  return channels % 16 == 0 && std::ranges::all_of(weights.zero_points, [](int32_t point) { return point == 0; });
}

}  // namespace treadle::core::cuda
