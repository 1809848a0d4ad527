// Reductions, and the ops that search along an axis.
#include "ops/reduce.h"

#include <bit>
#include <cmath>

#include "cpu/kernel.h"

namespace treadle::core::cpu {
namespace {

// Reduces one run of neighbouring axes at a time, the innermost first.
class ReduceKernel final : public CpuKernel {
 public:
  ReduceKernel(const Node& node, Resources& resources) : CpuKernel(resources), reduction_(*as_reduction(node)) {}

  size_t bind(Call& call) const override {
    const Shape& x = call.in(0).shape;
    const uint32_t axes = reduced_axes(call.has(1) ? &call.in(1) : nullptr, x.rank());
    State& state = call.state<State>();
    state.count = 0;
    bool is_open = false;
    int64_t inner = 1;
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      if (x[axis] == 1) continue;
      if ((axes >> axis & 1U) == 0) {
        inner *= x[axis];
        is_open = false;
        continue;
      }
      if (!is_open) state.passes[state.count++] = {1, 1, inner};
      is_open = true;
      state.passes[state.count - 1].size *= x[axis];
      state.passes[state.count - 1].outer = x.count(0, axis);
    }
    if (state.count == 0) state.passes[state.count++] = {1, 1, inner};
    int64_t floats = 0;
    for (int i = 0; i + 1 < state.count; ++i) floats += state.passes[i].outer * state.passes[i].inner;
    return floats * sizeof(float);
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const float* x = floats_of(call, 0);
    float* spare = Scratch::shared(call);
    for (int i = 0; i < state.count; ++i) {
      const AxisView& pass = state.passes[i];
      const bool is_last = i + 1 == state.count;
      float* y = is_last ? call.out().as<float>() : spare;
      // One division at the end keeps the mean of integers exact.
      const int64_t divisor = is_last && reduction_ == Reduction::Mean ? call.in(0).count() / call.out().count() : 1;
      if (pass.outer > 0) reduce(pass, x, y, static_cast<float>(divisor));
      x = y;
      if (y == spare) spare += pass.outer * pass.inner;
    }
  }

 private:
  struct State {
    std::array<AxisView, kMaxRank> passes;
    int count;
  };

  void reduce(const AxisView& view, const float* x, float* y, float divisor) const {
    const Binary function = reduction_ == Reduction::Max   ? Binary::Max
                            : reduction_ == Reduction::Min ? Binary::Min
                                                           : Binary::Add;
    const auto reduce_range = [&](Range range, int) {
      if (view.inner == 1) {
        return routines_.reduce_rows(function, In{x, view.size}.from(range.begin), y + range.begin, range.size(),
                                     view.size, divisor);
      }
      for_row_pieces(range, view.inner, [&](int64_t outer, Range columns) {
        routines_.reduce_columns(function, In{x, view.inner}.from(outer * view.size, columns.begin),
                                 y + outer * view.inner + columns.begin, view.size, columns.size(), divisor);
      });
    };
    pool_.split(view.outer * view.inner, pass_cycles(view.count()) / 2, reduce_range, view.inner == 1 ? 1 : kLine);
  }

  Reduction reduction_;
};

// An integer that orders as the floats do, with the two zeros equal and NaN above all.
uint32_t rank_of(float value) {
  if (std::isnan(value)) return ~0U;
  const auto bits = std::bit_cast<uint32_t>(value + 0.F);
  return bits >> 31 != 0 ? ~bits : bits | 1U << 31;
}

class ArgKernel final : public CpuKernel {
 public:
  ArgKernel(const Node& node, Resources& resources)
      : CpuKernel(resources),
        axis_(node.attrs.integer("axis")),
        function_(node.is(op::ArgMax) ? Binary::Max : Binary::Min),
        takes_last_(node.attrs.flag("last")) {}

  // Finds the extreme values with vectors, and then where they are.
  void run(Call& call) const override {
    const AxisView view = AxisView::of(call.in(0).shape, axis_);
    const float* x = floats_of(call, 0);
    int64_t* y = call.out().as<int64_t>();
    pool_.split(view.outer * view.inner, view.count() / 2, [&](Range range, int) {
      for_row_pieces(range, view.inner, [&](int64_t outer, Range columns) {
        for (int64_t column = columns.begin; column < columns.end; column += kLine) {
          const In lanes = In{x, view.inner}.from(outer * view.size, column);
          const int64_t count = std::min(kLine, columns.end - column);
          std::array<float, kLine> extremes;
          if (view.inner == 1) {
            routines_.reduce_rows(function_, lanes, extremes.data(), 1, view.size, 1);
          } else {
            routines_.reduce_columns(function_, lanes, extremes.data(), view.size, count, 1);
          }
          for (int64_t i = 0; i < count; ++i)
            y[outer * view.inner + column + i] = find(lanes.from(0, i), view.size, extremes[i]);
        }
      });
    });
  }

 private:
  // The lane holds `value`, or a NaN if that is one.
  int64_t find(In lane, int64_t size, float value) const {
    int64_t index = takes_last_ ? size - 1 : 0;
    while (*lane[index] != value && !std::isnan(*lane[index])) index += takes_last_ ? -1 : 1;
    return index;
  }

  int64_t axis_;
  Binary function_;
  bool takes_last_;
};

class TopKKernel final : public CpuKernel {
 public:
  TopKKernel(const Node& node, Resources& resources)
      : CpuKernel(resources), axis_(node.attrs.integer("axis")), flip_(node.attrs.flag("largest") ? ~0U : 0) {}

  size_t bind(Call& call) const override {
    const AxisView x = AxisView::of(call.in(0).shape, axis_);
    return call.state<Scratch>().plan(0, 2 * x.size, std::min<int64_t>(pool_.threads(), x.outer * x.inner));
  }

  void run(Call& call) const override {
    const AxisView x = AxisView::of(call.in(0).shape, axis_);
    const int64_t k = AxisView::of(call.out().shape, axis_).size;
    const Scratch& scratch = call.state<Scratch>();
    pool_.split(x.outer * x.inner, 4 * x.count(), [&](Range lanes, int worker) {
      // A key has the rank above the index, so equal values keep their order.
      auto* keys = reinterpret_cast<uint64_t*>(scratch.of(call, worker));
      for (int64_t lane = lanes.begin; lane < lanes.end; ++lane) {
        const int64_t outer = lane / x.inner, column = lane % x.inner;
        const In values = In{floats_of(call, 0), x.inner}.from(outer * x.size, column);
        for (int64_t i = 0; i < x.size; ++i) keys[i] = uint64_t{rank_of(*values[i]) ^ flip_} << 32 | i;
        std::partial_sort(keys, keys + k, keys + x.size);
        for (int64_t i = 0; i < k; ++i) {
          const int64_t index = static_cast<uint32_t>(keys[i]), at = (outer * k + i) * x.inner + column;
          call.out(0).as<float>()[at] = *values[index];
          call.out(1).as<int64_t>()[at] = index;
        }
      }
    });
  }

 private:
  int64_t axis_;
  uint32_t flip_;
};

const KernelRegistration kKernels{
    {"ReduceSum", make_float_kernel<ReduceKernel>}, {"ReduceMean", make_float_kernel<ReduceKernel>},
    {"ReduceMax", make_float_kernel<ReduceKernel>}, {"ReduceMin", make_float_kernel<ReduceKernel>},
    {"ArgMax", make_float_kernel<ArgKernel>},       {"ArgMin", make_float_kernel<ArgKernel>},
    {"TopK", make_float_kernel<TopKKernel>},
};

}  // namespace
}  // namespace treadle::core::cpu
