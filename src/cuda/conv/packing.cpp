#include <algorithm>
#include <bit>
#include <cmath>

#include "cuda/conv/tiled_gemm.h"

namespace treadle::core::cuda {
namespace {

struct Matrix {
  int64_t columns, depth, column_stride, depth_stride;
};

template <class Bits>
void pack_group(const void* source, void* packed, const Matrix& matrix, int run) {
  constexpr int kChunk = 16 / sizeof(Bits);
  const int64_t padded = round_up(matrix.columns, kUnitColumns);
  for (int64_t k = 0; k < matrix.depth; k += kChunk) {
    const int64_t step = k / kChunk / 8, count = std::min<int64_t>(kChunk, matrix.depth - k);
    for (int64_t column = 0; column < padded; ++column) {
      const int row = static_cast<int>(column % kUnitColumns);
      const int64_t unit = column - row, channel = unit + channel_of_column(row, run);
      if (channel >= matrix.columns) continue;
      const Bits* from = static_cast<const Bits*>(source) + channel * matrix.column_stride + k * matrix.depth_stride;
      const int64_t offset = (step * padded + unit) * kStepBytes + chunk_offset(row, static_cast<int>(k / kChunk % 8));
      Bits* to = reinterpret_cast<Bits*>(static_cast<char*>(packed) + offset);
      for (int64_t i = 0; i < count; ++i) to[i] = from[i * matrix.depth_stride];
    }
  }
}

// Warpgroups truncate both operands to tf32, which would shrink every layer's output a little. So the weights are
// rounded here, and first grow by the share that an input loses on average: 2^-11 times the mean of 1 / mantissa.
Tensor for_truncated_inputs(const Tensor& weights) {
  constexpr float kGrowth = 1 + 0x1p-11F * 0.7213F;
  Tensor rounded = Tensor::copy_of(weights.converted(DType::f32));
  for (float& weight : std::span(rounded.as<float>(), rounded.count())) {
    if (std::isfinite(weight))
      weight = std::bit_cast<float>((std::bit_cast<uint32_t>(weight * kGrowth) + 0x1000) & ~0x1fffU);
  }
  return rounded;
}

}  // namespace

PackedWeights pack_weights(const Tensor& weights, int64_t groups, bool depth_first, const Numerics& numerics, Unit unit,
                           Target& target) {
  const bool is_truncated = unit == Unit::warpgroup && numerics.multiplies == Operand::tf32;
  const bool is_quantized = !is_float(weights.dtype);
  const Tensor source = is_quantized   ? weights
                        : is_truncated ? for_truncated_inputs(weights)
                                       : weights.converted(numerics.operand());
  const int bytes = size_of(source.dtype);
  const int64_t first = source.shape[0], rest = source.count() / first;
  const Matrix matrix = depth_first ? Matrix{rest, first, 1, rest} : Matrix{first / groups, rest, rest, 1};
  const int64_t group_bytes = round_up(matrix.depth * bytes, kStepBytes) * round_up(matrix.columns, kUnitColumns);
  // A tile that overhangs the last columns reads on, and throws those accumulators away.
  std::vector<char> packed(groups * group_bytes + int64_t{kWidestTile} * kStepBytes);
  const auto pack = bytes == 4 ? pack_group<uint32_t> : bytes == 2 ? pack_group<uint16_t> : pack_group<uint8_t>;
  for (int64_t group = 0; group < groups; ++group)
    pack(source.as<char>() + group * (source.bytes() / groups), &packed[group * group_bytes], matrix, numerics.run);
  return {target.upload(packed), group_bytes / bytes};
}

}  // namespace treadle::core::cuda
