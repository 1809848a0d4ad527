#include "cpu/narrow/layer.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

QuantizedGemm layer_of(const Node& node) {
  if (QuantizedGemm::is(node)) return QuantizedGemm::of(node);
  if (node.is(Dense::kOp)) return {.activation = Dense::of(node).activation};
  const FusedConv conv = FusedConv::of(node);
  return {.is_conv = true, .window = conv.window, .groups = conv.groups, .activation = conv.activation};
}

Levels levels_of(const std::optional<Quantization>& levels) {
  return levels ? Levels{levels->dtype, levels->scale, levels->zero_point} : Levels{};
}

int64_t element_bytes(const View& tensor) { return tensor.dtype == DType::f32 ? 4 : 1; }

}  // namespace

NarrowLayer::NarrowLayer(const Node& node, Resources& resources)
    : CpuKernel(resources),
      narrow_(narrow_routines(routines_)),
      gemm_(layer_of(node)),
      channels_(node.output()->dims().back().value()) {
  const auto vector = [&](int input, float fallback) {
    auto* to = allocate<float>(resources.weights, channels_);
    const Value* given = node.input(input);
    for (int64_t i = 0; i < channels_; ++i) to[i] = given ? static_cast<float>(given->constant()->get(i)) : fallback;
    return to;
  };
  epilogue_ = {.scale = vector(kGemmScale, 1),
               .bias = vector(kGemmBias, 0),
               .post_scale = gemm_.rounds ? vector(kGemmPostScale, 1) : nullptr,
               .post_bias = gemm_.rounds ? vector(kGemmPostBias, 0) : nullptr,
               .low = static_cast<float>(gemm_.low),
               .high = static_cast<float>(gemm_.high),
               .activation = Epilogue(gemm_.activation),
               .residual = levels_of(gemm_.residual),
               .output = levels_of(gemm_.output)};
}

Kernel::Use NarrowLayer::use(int input) const {
  const bool is_read =
      input == kGemmX || input == kGemmResidual || input == kGemmDynamicScale || input == kGemmDynamicZeroPoint;
  return is_read ? Use::data : Use::shape;
}

Levels NarrowLayer::input_levels(const Call& call) const {
  const DType dtype = call.in(kGemmX).dtype;
  if (!call.has(kGemmDynamicScale)) return {dtype, 1, gemm_.x_zero_point};
  return {dtype, *floats_of(call, kGemmDynamicScale), static_cast<int32_t>(call.in(kGemmDynamicZeroPoint).get_int(0))};
}

void NarrowLayer::prefetch_tile(const Call& call, Range rows, Range columns) const {
  const auto fetch = [&](const View& tensor) {
    const int64_t size = element_bytes(tensor);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const char* start = tensor.as<char>() + (row * channels_ + columns.begin) * size;
      for (int64_t i = 0; i < columns.size() * size; i += kLineBytes) __builtin_prefetch(start + i, 0, 2);
    }
  };
  if (call.has(kGemmResidual)) fetch(call.in(kGemmResidual));
  fetch(call.out());
}

void NarrowLayer::finish(const Call& call, Out accumulators, Range rows, Range columns) const {
  const int64_t first = rows.begin * channels_ + columns.begin;
  const auto start = [&](const View& tensor) { return tensor.as<char>() + first * element_bytes(tensor); };
  narrow_.finish(epilogue_, {.accumulators = accumulators,
                             .rows = rows.size(),
                             .column = columns.begin,
                             .columns = columns.size(),
                             .residual = call.has(kGemmResidual) ? start(call.in(kGemmResidual)) : nullptr,
                             .residual_stride = channels_,
                             .y = start(call.out()),
                             .y_stride = channels_});
}

NarrowSource weights_of(const Node& node, const QuantizedGemm& gemm, const Tensor& weights, int64_t group) {
  const bool is_by_rows = gemm.is_conv || gemm.transposed;
  const int64_t channels = weights.shape[is_by_rows ? 0 : 1], depth = weights.count() / channels;
  const int64_t columns = channels / gemm.groups, first = group * columns;
  NarrowSource source{weights.dtype, weights.data, depth, is_by_rows ? 1 : channels, columns};
  source.column_offset = [=](int64_t n) { return (first + n) * (is_by_rows ? depth : 1); };
  if (const Value* zero_points = node.input(kGemmWeightZeroPoint))
    source.zero_point = [=](int64_t n) { return static_cast<int32_t>(zero_points->constant()->get(first + n)); };
  return source;
}

}  // namespace treadle::core::cpu
