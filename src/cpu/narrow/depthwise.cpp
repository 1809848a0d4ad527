// A quantised depthwise convolution has no depth for a dot product to run along. A band of its input is widened in the
// cache and goes through the float32 loop, where sums of a few products of bytes are exact.
#include "cpu/machine.h"
#include "cpu/narrow/layer.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

// The accumulators that are finished at once.
constexpr int64_t kPieceFloats = 4096, kMinPiecePixels = 8;

class QuantizedDepthwise final : public NarrowLayer {
 public:
  QuantizedDepthwise(const Node& node, Resources& resources)
      : NarrowLayer(node, resources),
        piece_(round_up(std::max(kPieceFloats / channels_, int64_t{1}), kMinPiecePixels)),
        zeros_(resources.weights.allocate(channels_)) {
    const Tensor& values = *node.input(kGemmWeights)->constant();
    const NarrowSource source = weights_of(node, gemm_, values, 0);
    const int64_t stride = round_up(channels_, routines_.lanes);
    const Out packed{resources.weights.allocate(source.depth * stride), stride};
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const int32_t zero_point = source.zero_point ? source.zero_point(channel) : 0;
      for (int64_t tap = 0; tap < source.depth; ++tap)
        packed[tap][channel] = static_cast<float>(values.get_int(channel * source.depth + tap) - zero_point);
    }
    weights_ = packed;
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    const Geometry& g = state.geometry = Geometry::of(call.in(kGemmX).shape, gemm_.window, channels_);
    const int64_t line = std::max<int64_t>(g.x.in * channels_, 1), extent = g.y.window.extent();
    state.band = std::max<int64_t>(cache_floats() / 3 / line - extent, extent) / g.y.window.stride + 1;
    state.cycles = g.pixels() * divide_up(channels_, routines_.lanes) * (6 + g.y.window.size * g.x.window.size);
    const int64_t lines = std::min(g.y.in, (state.band - 1) * g.y.window.stride + extent);
    state.band_floats = round_up(lines * line, kLine);
    return state.scratch.plan(0, state.band_floats + g.x.out * channels_, pool_.threads());
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const Geometry& g = state.geometry;
    pool_.split(g.batch * g.y.out, state.cycles, [&](Range all, int worker) {
      for_row_pieces(all, g.y.out, [&](int64_t image, Range lines) {
        for (int64_t first = lines.begin; first < lines.end; first += state.band)
          run_band(call, state, image, {first, std::min(first + state.band, lines.end)},
                   state.scratch.of(call, worker));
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
    int64_t band, band_floats, cycles;  // a band's output lines, and its input's room
    Scratch scratch;
  };

  void run_band(const Call& call, const State& state, int64_t image, Range lines, float* scratch) const {
    const Geometry& g = state.geometry;
    const WindowAxis &down = g.y.window, &across = g.x.window;
    const int64_t in_line = g.x.in * channels_;
    const Range held = g.y.inputs(lines);
    narrow_.dequantize(call.in(kGemmX).as<uint8_t>() + (image * g.y.in + held.begin) * in_line, scratch,
                       held.size() * in_line, input_levels(call));
    const Epilogue none;
    WindowRow row{.kind = WindowRow::Kind::weighted,
                  .width = g.x.in,
                  .channels = channels_,
                  .size = across.size,
                  .stride = across.stride,
                  .dilation = across.dilation,
                  .pad = across.pad_begin,
                  .bias = zeros_,
                  .epilogue = &none};
    float* accumulators = scratch + state.band_floats;
    for (int64_t y = lines.begin; y < lines.end; ++y) {
      const Range taps = g.y.taps(y);
      const int64_t top = taps.size() > 0 ? y * down.stride - down.pad_begin + taps.begin * down.dilation : held.begin;
      const int64_t first_pixel = (image * g.y.out + y) * g.x.out;
      row.x = {scratch + (top - held.begin) * in_line, down.dilation * in_line};
      row.rows = taps.size();
      row.weights = weights_.from(taps.begin * across.size);
      row.y = accumulators;
      row.pixels = {0, g.x.out};
      routines_.slide(row);
      for (int64_t x = 0; x < g.x.out; x += piece_) {
        const Range pixels{first_pixel + x, first_pixel + std::min(x + piece_, g.x.out)};
        finish(call, {accumulators + x * channels_, channels_}, pixels, {0, channels_});
      }
    }
  }

  int64_t piece_;
  const float* zeros_;
  In weights_;
};

}  // namespace

std::unique_ptr<Kernel> make_quantized_depthwise(const Node& node, Resources& resources) {
  return std::make_unique<QuantizedDepthwise>(node, resources);
}

}  // namespace treadle::core::cpu
