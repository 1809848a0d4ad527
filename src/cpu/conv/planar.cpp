// Conv and ConvTranspose as lowering leaves them: channels first, with any number of spatial axes, and weights that
// may arrive with the call. The weights are the rows of a GEMM, and the windows of a few output positions at a
// time are gathered into its panel.
#include "cpu/gemm.h"
#include "ops/window.h"

namespace treadle::core::cpu {
namespace {

class PlanarConv final : public CpuKernel {
 public:
  PlanarConv(const Node& node, Resources& resources)
      : CpuKernel(resources), groups_(node.attrs.integer("groups")), is_transposed_(node.is(op::ConvTranspose)) {}

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    const Shape &x = call.in(0).shape, kernel = spatial_shape(call.in(1).shape);
    if (kernel != state.kernel) state.given = window_of(call.attrs(), Ints(kernel.begin(), kernel.end()));
    state.kernel = kernel;
    state.input = spatial_shape(x);
    state.output = spatial_shape(call.out().shape);
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      state.window[axis] = state.given[axis].resolved(state.input[axis]);
      if (!is_transposed_) continue;
      const Ints& extra = call.attrs().ints("output_padding");
      state.window[axis] =
          state.given[axis].resolved_transposed(state.input[axis], state.output[axis], extra.empty() ? 0 : extra[axis]);
    }
    state.size = {call.out().shape[1] / groups_, x[1] / groups_ * kernel.count(), state.output.count()};
    return state.scratch.plan(is_transposed_ ? call.in(1).count() : 0, state.size.depth * routines_.panel,
                              pool_.threads());
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const GemmSize& size = state.size;
    const float* weights = is_transposed_ ? filters_first(call, state) : floats_of(call, 1);
    const int64_t planes = call.out().shape[0] * groups_, panels = divide_up(size.columns, routines_.panel);
    const int64_t cycles = planes * (size.cycles(routines_) + size.depth * size.columns);
    pool_.split(planes * panels, cycles, [&](Range range, int worker) {
      float* panel = state.scratch.of(call, worker);
      for (int64_t i = range.begin; i < range.end; ++i) {
        const int64_t plane = i / panels, first = i % panels * routines_.panel, filter = plane % groups_ * size.rows;
        const int64_t count = std::min<int64_t>(routines_.panel, size.columns - first);
        gather(call, state, plane, {first, first + count}, panel);
        const Out y = Out{call.out().as<float>(), size.columns}.from(plane * size.rows, first);
        if (call.has(2)) routines_.spread({floats_of(call, 2) + filter, 1}, y, size.rows, count);
        routines_.multiply({.a = In{weights, size.depth}.from(filter),
                            .rows = size.rows,
                            .b = {panel, size.depth, count},
                            .columns = {0, count},
                            .c = y,
                            .addend = call.has(2) ? In(y) : In{}});
      }
    });
  }

 private:
  struct State {
    Shape kernel, input, output;
    std::vector<WindowAxis> given;
    std::array<WindowAxis, kMaxRank> window;
    GemmSize size;  // of one group of one image
    Scratch scratch;
  };

  // Swaps the channels and the filters of each group of ConvTranspose's weights.
  const float* filters_first(const Call& call, const State& state) const {
    const int64_t taps = state.kernel.count(), channels = call.in(1).shape[0], filters = state.size.rows;
    const Out to{Scratch::shared(call), state.size.depth};
    for (int64_t channel = 0, per_group = channels / groups_; channel < channels; ++channel) {
      routines_.copy(In{floats_of(call, 1), taps}.from(channel * filters),
                     to.from(channel / per_group * filters, channel % per_group * taps), filters, taps);
    }
    return to.data;
  }

  // Where in a channel of the input this tap of this position's window lies; -1 if it is not in it.
  int64_t source_of(const State& state, const Shape& position, const Shape& tap) const {
    int64_t offset = 0;
    for (int axis = 0; axis < tap.rank(); ++axis) {
      const WindowAxis& window = state.window[axis];
      const int64_t shift = tap[axis] * window.dilation - window.pad_begin;
      if (is_transposed_ && (position[axis] - shift) % window.stride != 0) return -1;
      const int64_t at =
          is_transposed_ ? (position[axis] - shift) / window.stride : position[axis] * window.stride + shift;
      if (at < 0 || at >= state.input[axis]) return -1;
      offset = offset * state.input[axis] + at;
    }
    return offset;
  }

  void gather(const Call& call, const State& state, int64_t plane, Range positions, float* panel) const {
    const int64_t channels = call.in(0).shape[1] / groups_, taps = state.kernel.count();
    const int64_t width = round_up(positions.size(), routines_.lanes);
    const In x = In{floats_of(call, 0), state.input.count()}.from(plane * channels);
    std::array<int64_t, kMaxPanel> sources;
    sources.fill(-1);
    const Shape first = index_in(state.output, positions.begin);
    Shape tap = index_in(state.kernel, 0);
    for (int64_t t = 0; t < taps; ++t, advance(tap, state.kernel)) {
      Shape position = first;
      for (int64_t i = 0; i < positions.size(); ++i, advance(position, state.output))
        sources[i] = source_of(state, position, tap);
      for (int64_t channel = 0; channel < channels; ++channel) {
        float* row = panel + (channel * taps + t) * width;
        for (int64_t i = 0; i < width; ++i) row[i] = sources[i] < 0 ? 0 : x[channel][sources[i]];
      }
    }
  }

  int64_t groups_;
  bool is_transposed_;
};

const KernelRegistration kKernels{
    {"Conv", make_float_kernel<PlanarConv>},
    {"ConvTranspose", make_float_kernel<PlanarConv>},
};

}  // namespace
}  // namespace treadle::core::cpu
