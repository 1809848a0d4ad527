#include "cuda/conv/layer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cuda/ops/quantize.h"

namespace treadle::core::cuda {
namespace {

// These activations are arguments, so that the layers of a network share one compiled kernel.
std::optional<std::pair<double, double>> clamp_bounds(const Activation& activation) {
  if (activation.is_identity()) return std::pair{-HUGE_VAL, HUGE_VAL};
  if (activation.function == Unary::Relu) return std::pair{0.0, HUGE_VAL};
  if (activation.function == Unary::Clip) return std::pair{activation.alpha, activation.beta};
  return std::nullopt;
}

bool saturation_suffices(const Activation& activation, const Quantization& levels) {
  return activation.is_identity() ||
         (activation.function == Unary::Relu && !levels.fp8 && levels.zero_point == lowest_of(levels.dtype));
}

// In an unbroken chain.
int layers_before(const Node& node) {
  int count = 0;
  for (const Node* at = node.input(0)->producer(); at; at = at->input(0)->producer(), ++count) {
    if (!at->is(lower::FusedConv::kOp) && !at->is(lower::Dense::kOp) && !at->is(lower::FusedPool::kOp)) break;
  }
  return count;
}

}  // namespace

Numerics Numerics::of(const Node& node, const Target& target, int64_t channels) {
  const Value* residual = node.input(lower::kGemmResidual);
  const DType y = node.output()->dtype();
  Numerics numerics{operand_of(target.precision(node)), node.input(0)->dtype(), y, residual ? residual->dtype() : y,
                    residual != nullptr};
  if (node.is(lower::Dense::kOp)) numerics.activation = lower::Dense::of(node).activation;
  if (node.is(lower::FusedConv::kOp)) {
    const auto conv = lower::FusedConv::of(node);
    numerics.activation = conv.activation;
    numerics.pool = conv.pool;
  }
  numerics.output = output_levels(node);
  numerics.run = channels > 0 ? static_cast<int>(std::gcd(channels, std::min(16 / size_of(y), kUnitColumns / 4))) : 1;
  numerics.backwards = layers_before(node) % 2 == 1;
  return numerics;
}

bool Numerics::has_slow_activation() const { return !clamp_bounds(activation); }

Source Numerics::source(std::string file, const Gpu& gpu) const {
  Source source{std::move(file), scaling};
  mma().define(source, gpu);
  source.define("SCALED", !scaling.empty()).define("GATED", is_gated);
  source.define("X", x).define("Y", y).define("RESIDUAL", residual).define("OPERAND", operand());
  source.define("HAS_RESIDUAL", has_residual).define("POOL_ROWS", pool[0]).define("POOL_COLUMNS", pool[1]);
  if (has_slow_activation()) {
    source.define("ACTIVATE(x)", activation_code(activation, "x", y == DType::f32 ? Accuracy::full : Accuracy::narrow));
  }
  if (output)
    source.define("QUANTIZE", quantize_code(*output)).define("CLAMPS", !saturation_suffices(activation, *output));
  return source.define("RUN", run);
}

Epilogue Numerics::epilogue(const Call& call, const float* bias) const {
  const View& out = call.out();
  const int channels = out.rank() == 0 ? 1 : to_index(out.shape.back());
  const auto [low, high] = clamp_bounds(activation).value_or(std::pair{0.0, 0.0});
  return {.bias = bias,
          .residual = call.has(lower::kGemmResidual) ? call.in(lower::kGemmResidual).data : nullptr,
          .y = out.data,
          .channels = channels,
          .stride = channels,
          .low = static_cast<float>(low),
          .high = static_cast<float>(high),
          .levels = byte_scale(output.value_or(Quantization()))};
}

int64_t fixed_count(std::span<const Dim> dims) {
  return std::ranges::all_of(dims, &Dim::is_constant) ? product(dims).value() : 0;
}

int to_index(int64_t count) {
  constexpr int64_t kLimit = kMaxDimension - (1 << 20);  // leaves room to round up to whole tiles
  require(count <= kLimit, "the GPU's kernels count up to {} rows or pixels, but this needs {}; use a smaller batch",
          kLimit, count);
  return static_cast<int>(count);
}

std::array<Slide, 2> slides_of(const Call& call, const Window& window, bool planar) {
  std::array<Slide, 2> slides;
  for (int i = 0; i < 2; ++i) {
    const int64_t input = call.in(0).shape[i + (planar ? 2 : 1)];
    const WindowAxis axis = window[i].resolved(input);
    to_index(input + axis.pad_begin + axis.pad_end);
    slides[i] = {to_index(input),          to_index(axis.stride),  to_index(axis.dilation),
                 to_index(axis.pad_begin), to_index(axis.pad_end), Divisor(call.out().shape[i + 1])};
  }
  return slides;
}

void define_window(Source& source, const Window& window, int tile_rows, int tile_columns) {
  for (int i = 0; i < 2; ++i) {
    const std::string axis = i == 0 ? "_ROWS" : "_COLUMNS";
    source.define("SIZE" + axis, window[i].size).define("STRIDE" + axis, window[i].stride);
    source.define("DILATION" + axis, window[i].dilation).define("TILE" + axis, i == 0 ? tile_rows : tile_columns);
  }
}

WindowArgs window_args(const Call& call, const Window& window, bool planar, int tile_rows, int tile_columns,
                       int64_t packs) {
  const Shape& y = call.out().shape;
  const auto [rows, columns] = slides_of(call, window, planar);
  const int64_t down = divide_up(y[1], tile_rows), across = divide_up(y[2], tile_columns);
  return {.x = call.in(0).data,
          .rows = rows,
          .columns = columns,
          .packs = Divisor(packs),
          .tile_columns = Divisor(across),
          .tile_rows = Divisor(down),
          .count = static_cast<uint32_t>(to_index(y[0] * down * across * packs))};
}

const float* upload_bias(const Node& node, Target& target, int64_t groups, int64_t padded, int64_t slack) {
  std::vector<float> values(groups * padded + slack);
  if (const Value* bias = node.input(lower::kGemmBias)) {
    const std::vector<float> given = bias->constant()->floats();
    const int64_t channels = std::ssize(given) / groups;
    for (int64_t i = 0; i < std::ssize(given); ++i) values[i / channels * padded + i % channels] = given[i];
  }
  return target.upload(values);
}

}  // namespace treadle::core::cuda
