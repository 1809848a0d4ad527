// A quantised depthwise convolution has no depth for a dot product to run along. Its bytes become floats in registers,
// where sums of a few products are exact.
#include "cpu/narrow/layer.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

// To load and finish one vector of outputs, beside its multiplications.
constexpr int64_t kVectorCycles = 6;

class QuantizedDepthwise final : public NarrowLayer {
 public:
  QuantizedDepthwise(const Node& node, Resources& resources) : NarrowLayer(node, resources) {
    const Tensor& values = *node.input(kGemmWeights)->constant();
    const NarrowSource source = weights_of(node, gemm_, values, 0);
    const int64_t stride = round_up(channels_, routines_.lanes);
    const Out packed{allocate<float>(resources.weights, source.depth * stride), stride};
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const int32_t zero_point = source.zero_point ? source.zero_point(channel) : 0;
      for (int64_t tap = 0; tap < source.depth; ++tap)
        packed[tap][channel] = static_cast<float>(values.get_int(channel * source.depth + tap) - zero_point);
    }
    weights_ = packed;
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    state.geometry = Geometry::of(call.in(kGemmX).shape, gemm_.window, channels_);
    return state.scratch.plan(0, kAccumulatorRows * kStripColumns, pool_.threads());
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const Geometry& g = state.geometry;
    const Levels levels = input_levels(call);
    const int64_t vectors = g.pixels() * divide_up(channels_, routines_.lanes);
    const int64_t cycles = vectors * (kVectorCycles + g.y.window.size * g.x.window.size / 2);
    pool_.split(g.pixels(), cycles, [&](Range all, int worker) {
      for_row_pieces(all, g.x.out, [&](int64_t line, Range pixels) {
        for (int64_t first = pixels.begin; first < pixels.end; first += kAccumulatorRows) {
          const Range piece{first, std::min(first + kAccumulatorRows, pixels.end)};
          run_piece(call, g, levels, line, piece, state.scratch.of(call, worker));
        }
      });
    });
  }

  std::string describe(Call& call) const override {
    return fmt::format("QuantizedDepthwiseConv {}x{} to {}", gemm_.window[0].size, gemm_.window[1].size,
                       call.out().shape);
  }

 private:
  struct State {
    Geometry geometry;
    Scratch scratch;
  };

  void run_piece(const Call& call, const Geometry& g, const Levels& levels, int64_t line, Range pixels,
                 float* accumulators) const {
    const WindowAxis &down = g.y.window, &across = g.x.window;
    const int64_t y = line % g.y.out, in_line = g.x.in * channels_;
    const Range taps = g.y.taps(y), rows{line * g.x.out + pixels.begin, line * g.x.out + pixels.end};
    const int64_t top = taps.size() > 0 ? y * down.stride - down.pad_begin + taps.begin * down.dilation : 0;
    const uint8_t* x = call.in(kGemmX).as<uint8_t>() + (line / g.y.out * g.y.in + top) * in_line;
    for (int64_t next = 0; next < channels_; next += kStripColumns) {
      // A strip is at least a vector wide if it can be, by overlapping the one before.
      const int64_t begin = std::clamp<int64_t>(channels_ - routines_.lanes, 0, next);
      const Range strip{begin, std::min(next + kStripColumns, channels_)};
      prefetch_tile(call, rows, strip);
      narrow_.depthwise({.x = {x + begin, down.dilation * in_line},
                         .levels = levels,
                         .rows = taps.size(),
                         .width = g.x.in,
                         .pixel_stride = channels_,
                         .channels = strip.size(),
                         .size = across.size,
                         .stride = across.stride,
                         .dilation = across.dilation,
                         .pad = across.pad_begin,
                         .pixels = pixels,
                         .weights = weights_.from(taps.begin * across.size, begin),
                         .accumulators = accumulators});
      const Out tile{accumulators, kStripColumns};
      if (call.has(kGemmDynamicScale)) routines_.unary({.alpha = levels.scale}, tile, tile, rows.size(), strip.size());
      finish(call, tile, rows, strip);
    }
  }

  In weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_quantized_depthwise(const Node& node, Resources& resources) {
  return std::make_unique<QuantizedDepthwise>(node, resources);
}

}  // namespace treadle::core::cpu
