// Conv and ConvTranspose as lowering leaves them: channels first, with any number of spatial axes, and weights that
// may arrive with the call. The weights are the rows of a GEMM, whose panel is a few positions at a time.
#include "cpu/gemm.h"
#include "ops/window.h"

namespace treadle::core::cpu {
namespace {

constexpr int kBias = 2;

// The windows of a convolution: one for each position of `grid`, over `image`.
struct Windows {
  std::vector<WindowAxis> axes;  // resolved
  Shape grid, image, kernel;

  // Consecutive windows whose tap lies inside the image: the first's column in the panel, and its pixel.
  struct Run {
    int64_t tap, column, pixel, count;
  };

  template <class Body>
  void for_runs(Range positions, const Body& body) const {
    const int last = grid.rank() - 1;
    const WindowAxis& along = axes[last];
    for_row_pieces(positions, grid[last], [&](int64_t row, Range piece) {
      const Shape position = index_in(grid, row * grid[last]);
      Shape tap = index_in(kernel, 0);
      for (int64_t number = 0; number < kernel.count(); ++number, advance(tap, kernel)) {
        int64_t pixel = 0;
        bool is_inside = true;
        for (int axis = 0; axis < last; ++axis) {
          const int64_t at =
              position[axis] * axes[axis].stride + tap[axis] * axes[axis].dilation - axes[axis].pad_begin;
          is_inside &= at >= 0 && at < image[axis];
          pixel = (pixel + at) * image[axis + 1];
        }
        const int64_t shift = tap[last] * along.dilation - along.pad_begin;
        const auto reaching = [&](int64_t at) { return divide_up(std::max<int64_t>(at - shift, 0), along.stride); };
        const Range inside{std::max(piece.begin, reaching(0)), std::min(piece.end, reaching(image[last]))};
        if (is_inside && inside.size() > 0)
          body(Run{number, row * grid[last] + inside.begin - positions.begin,
                   pixel + inside.begin * along.stride + shift, inside.size()});
      }
    });
  }
};

class PlanarKernel : public CpuKernel {
 public:
  PlanarKernel(const Node& node, Resources& resources) : CpuKernel(resources), groups_(node.attrs.integer("groups")) {}

 protected:
  struct State {
    std::vector<WindowAxis> given;
    Windows windows;
    int64_t cycles;
    Scratch scratch;
  };

  // Leaves the axes to be resolved.
  static State& prepare(Call& call, const View& grid, const View& image) {
    State& state = call.state<State>();
    Windows& windows = state.windows;
    const Shape kernel = spatial_shape(call.in(1).shape);
    if (kernel != windows.kernel) state.given = window_of(call.attrs(), Ints(kernel.begin(), kernel.end()));
    windows.kernel = kernel;
    windows.grid = spatial_shape(grid.shape);
    windows.image = spatial_shape(image.shape);
    windows.axes = state.given;
    return state;
  }

  // Planes of `size` from the one that is `first` in the whole output.
  void fill_bias(const Call& call, int64_t first, int64_t planes, Out y, int64_t size) const {
    constexpr float kNone = 0;
    const In bias = call.has(kBias) ? In{floats_of(call, kBias) + first % call.out().shape[1], 1} : In{&kNone, 0};
    routines_.spread(bias, y, planes, size);
  }

  int64_t groups_;
};

class ConvKernel final : public PlanarKernel {
 public:
  using PlanarKernel::PlanarKernel;

  size_t bind(Call& call) const override {
    State& state = prepare(call, call.out(), call.in(0));
    Windows& windows = state.windows;
    for (int axis = 0; axis < windows.kernel.rank(); ++axis)
      windows.axes[axis] = windows.axes[axis].resolved(windows.image[axis]);
    const Shape& w = call.in(1).shape;
    const int64_t depth = w.count(1, w.rank());
    const GemmSize size{w[0] / groups_, depth, windows.grid.count()};
    state.cycles = call.out().shape[0] * groups_ * (size.cycles(routines_) + 2 * pass_cycles(depth * size.columns));
    return state.scratch.plan(0, depth * routines_.panel, pool_.threads());
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const int64_t positions = state.windows.grid.count(), panels = divide_up(positions, routines_.panel);
    pool_.split(call.out().shape[0] * groups_ * panels, state.cycles, [&](Range tasks, int worker) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task) {
        const int64_t first = task % panels * routines_.panel;
        convolve(call, state.windows, task / panels, {first, std::min(first + routines_.panel, positions)},
                 state.scratch.of(call, worker));
      }
    });
  }

 private:
  // `group` counts on through the batch.
  void convolve(const Call& call, const Windows& windows, int64_t group, Range positions, float* panel) const {
    const int64_t filters = call.in(1).shape[0] / groups_, channels = call.in(1).shape[1],
                  taps = windows.kernel.count();
    const int64_t width = round_up(positions.size(), routines_.lanes), depth = channels * taps,
                  step = windows.axes.back().stride;
    const In x = In{floats_of(call, 0), windows.image.count()}.from(group * channels);
    std::fill_n(panel, depth * width, 0.0F);
    windows.for_runs(positions, [&](const Windows::Run& run) {
      const In from = x.from(0, run.pixel);
      const Out to{panel + run.tap * width + run.column, taps * width};
      if (step == 1) return routines_.copy(from, to, channels, run.count);
      for (int64_t c = 0; c < channels; ++c)
        for (int64_t i = 0; i < run.count; ++i) to[c][i] = from[c][i * step];
    });
    const Out y = Out{call.out().as<float>(), windows.grid.count()}.from(group * filters, positions.begin);
    fill_bias(call, group * filters, filters, y, positions.size());
    const Gemm gemm{.a = In{floats_of(call, 1), depth}.from(group % groups_ * filters),
                    .b = {panel, depth, positions.size()},
                    .c = y,
                    .addend = y};
    multiply_part(routines_, gemm, {0, filters}, {0, positions.size()});
  }
};

// Each input position adds to a window of the output, so threads share out the output's planes.
class TransposedKernel final : public PlanarKernel {
 public:
  using PlanarKernel::PlanarKernel;

  size_t bind(Call& call) const override {
    State& state = prepare(call, call.in(0), call.out());
    Windows& windows = state.windows;
    const Ints& extra = call.attrs().ints("output_padding");
    for (int axis = 0; axis < windows.kernel.rank(); ++axis)
      windows.axes[axis] = windows.axes[axis].resolved_transposed(windows.grid[axis], windows.image[axis],
                                                                  extra.empty() ? 0 : extra[axis]);
    const int64_t channels = call.in(1).shape[0] / groups_,
                  rows = call.out().shape.count(0, 2) * windows.kernel.count();
    state.cycles = GemmSize{rows, channels, windows.grid.count()}.cycles(routines_);
    const int64_t own =
        (channels + kPlanes * windows.kernel.count()) * routines_.panel + kPlanes * windows.kernel.count() * channels;
    return state.scratch.plan(0, own, pool_.threads());
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const int64_t filters = call.in(1).shape[1], groups = call.out().shape[0] * groups_;
    const int64_t blocks =
        std::clamp(divide_up(pool_.threads_for(state.cycles), groups), divide_up(filters, kPlanes), filters);
    pool_.split(groups * blocks, state.cycles, [&](Range tasks, int worker) {
      for (int64_t task = tasks.begin; task < tasks.end; ++task)
        scatter(call, state.windows, task / blocks, share(filters, task % blocks, blocks),
                state.scratch.of(call, worker));
    });
  }

 private:
  static constexpr int64_t kPlanes = 16;  // of one task

  void scatter(const Call& call, const Windows& windows, int64_t group, Range planes, float* panel) const {
    const int64_t channels = call.in(1).shape[0] / groups_, filters = call.in(1).shape[1],
                  taps = windows.kernel.count();
    const int64_t rows = planes.size() * taps, positions = windows.grid.count(), step = windows.axes.back().stride;
    const Out products{panel + channels * routines_.panel, routines_.panel}, weights{products[rows], channels};
    routines_.transpose(In{floats_of(call, 1), filters * taps}.from(group % groups_ * channels, planes.begin * taps),
                        weights, channels, rows);
    const Out y = Out{call.out().as<float>(), windows.image.count()}.from(group * filters + planes.begin);
    fill_bias(call, group * filters + planes.begin, planes.size(), y, y.stride);
    for (int64_t first = 0; first < positions; first += routines_.panel) {
      const int64_t count = std::min<int64_t>(routines_.panel, positions - first),
                    width = round_up(count, routines_.lanes);
      if (width != count) std::fill_n(panel, channels * width, 0.0F);
      routines_.copy(In{floats_of(call, 0), positions}.from(group * channels, first), {panel, width}, channels, count);
      multiply_part(routines_, {.a = weights, .b = {panel, channels, count}, .c = products}, {0, rows}, {0, count});
      windows.for_runs({first, first + count}, [&](const Windows::Run& run) {
        for (int64_t plane = 0; plane < planes.size(); ++plane) {
          const float* from = products[plane * taps + run.tap] + run.column;
          for (int64_t i = 0; i < run.count; ++i) y[plane][run.pixel + i * step] += from[i];
        }
      });
    }
  }
};

const KernelRegistration kKernels{
    {op::Conv, make_float_kernel<ConvKernel>},
    {op::ConvTranspose, make_float_kernel<TransposedKernel>},
};

}  // namespace
}  // namespace treadle::core::cpu
