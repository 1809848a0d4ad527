// The FFT, of as many signals at once as a vector has lanes.
#include "cpu/fourier.h"

#include <numbers>

#include "cpu/kernel.h"

namespace treadle::core::cpu {
namespace {

class FourierKernel final : public CpuKernel {
 public:
  FourierKernel(const Node& node, Resources& resources)
      : CpuKernel(resources),
        is_inverse_(node.attrs.flag("inverse")),
        is_half_spectrum_(is_inverse_ && node.attrs.flag("onesided")) {}

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    const int64_t axis = call.in(1).get_int(0);
    state.from = Side::of(call.in(0).shape, axis);
    state.to = Side::of(call.out().shape, axis);
    const int64_t length = call.has(2) ? call.in(2).get_int(0) : is_half_spectrum_ ? state.to.size : state.from.size;
    if (length != state.length) set_roots(state, length);
    state.signals = state.to.outer * state.to.inner;
    // Idle lanes would multiply the memory of a few long signals.
    const bool is_narrow = length > kLongSignal && state.signals < routines_.lanes;
    state.routines = is_narrow ? &supported_routines().back() : &routines_;
    state.loops = IsaTable<FourierLoops>::of(*state.routines);
    const int64_t groups = divide_up(state.signals, state.routines->lanes);
    state.cycles = groups * length * kCyclesPerPoint;
    const bool is_shared = groups > 1 && pool_.threads_for(state.cycles) > 1;
    if (!is_shared) state.cycles = 0;
    return state.scratch.plan(0, 4 * length * state.routines->lanes, is_shared ? pool_.threads() : 1);
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const int64_t lanes = state.routines->lanes;
    const auto transform = [&](Range range, int worker) {
      float* points = state.scratch.of(call, worker);
      for (int64_t first = range.begin; first < range.end; first += lanes) {
        const Range signals{first, std::min(first + lanes, range.end)};
        read(state, floats_of(call, 0), signals, points);
        float* result =
            state.loops.transform(points, points + 2 * state.length * lanes, state.roots.data(), state.length);
        write(state, result, signals, call.out().as<float>());
      }
    };
    pool_.split(state.signals, state.cycles, transform, lanes);
  }

 private:
  static constexpr int64_t kLongSignal = 1 << 16, kCyclesPerPoint = 30;

  // A tensor as [outer, size, inner, parts], where the parts are a real and perhaps an imaginary one.
  struct Side {
    int64_t outer, size, inner, parts;

    static Side of(const Shape& shape, int64_t axis) {
      const AxisView view = AxisView::of(shape, axis);
      return {view.outer, view.size, view.inner / shape.back(), shape.back()};
    }
    int64_t start(int64_t signal) const { return (signal / inner * size * inner + signal % inner) * parts; }
  };

  struct State {
    Side from, to;
    int64_t length = 0, signals, cycles;
    const Routines* routines;
    FourierLoops loops;
    std::vector<float> roots;  // of unity: a cosine and a sine for each
    Scratch scratch;
  };

  void set_roots(State& state, int64_t length) const {
    state.roots.resize(checked_bytes(DType::f32, {length, 2}) / sizeof(float));
    state.length = length;
    const double angle = (is_inverse_ ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
    for (int64_t k = 0; k < length; ++k) {
      state.roots[2 * k] = static_cast<float>(std::cos(angle * static_cast<double>(k)));
      state.roots[2 * k + 1] = static_cast<float>(std::sin(angle * static_cast<double>(k)));
    }
  }

  // Into points [length, 2, lanes].
  void read(const State& state, const float* x, Range signals, float* points) const {
    const Side& from = state.from;
    const int64_t lanes = state.routines->lanes, length = state.length;
    const int64_t given = std::min(from.size, is_half_spectrum_ ? length / 2 + 1 : length);
    const Out parts{points, from.parts == 2 ? lanes : 2 * lanes};
    std::fill_n(points, 2 * length * lanes, 0.0F);
    if (from.inner == 1) {
      routines_.transpose({x + from.start(signals.begin), from.size * from.parts}, parts, signals.size(),
                          given * from.parts);
    } else {
      for (int64_t lane = 0; lane < signals.size(); ++lane) {
        const In signal{x + from.start(signals.begin + lane), from.inner * from.parts};
        for (int64_t i = 0; i < given * from.parts; ++i) parts[i][lane] = signal[i / from.parts][i % from.parts];
      }
    }
    const Out rows{points, lanes};
    for (int64_t i = 1; is_half_spectrum_ && i < given; ++i) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        rows[2 * (length - i)][lane] = rows[2 * i][lane];
        rows[2 * (length - i) + 1][lane] = -rows[2 * i + 1][lane];
      }
    }
  }

  void write(const State& state, float* points, Range signals, float* y) const {
    const Side& to = state.to;
    const int64_t lanes = state.routines->lanes;
    const Out parts{points, to.parts == 2 ? lanes : 2 * lanes};
    if (is_inverse_) {
      const Activation scale{Unary::Linear, 1 / static_cast<double>(state.length), 0};
      routines_.unary(scale, {points, 0}, {points, 0}, 1, 2 * state.length * lanes);
    }
    if (to.inner == 1)
      return routines_.transpose(parts, {y + to.start(signals.begin), to.size * to.parts}, to.size * to.parts,
                                 signals.size());
    for (int64_t lane = 0; lane < signals.size(); ++lane) {
      const Out signal{y + to.start(signals.begin + lane), to.inner * to.parts};
      for (int64_t i = 0; i < to.size * to.parts; ++i) signal[i / to.parts][i % to.parts] = parts[i][lane];
    }
  }

  bool is_inverse_, is_half_spectrum_;
};

const KernelRegistration kKernels{{op::Fourier, make_float_kernel<FourierKernel>}};

}  // namespace
}  // namespace treadle::core::cpu
