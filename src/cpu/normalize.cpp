// Softmax, LogSoftmax and LayerNorm.
#include "cpu/kernel.h"

namespace treadle::core::cpu {
namespace {

class SoftmaxKernel final : public CpuKernel {
 public:
  SoftmaxKernel(const Node& node, Resources& resources)
      : CpuKernel(resources), axis_(node.attrs.integer("axis")), is_log_(node.is(op::LogSoftmax)) {}

  void run(Call& call) const override {
    const AxisView view = AxisView::of(call.in(0).shape, axis_);
    const int64_t stride = view.inner == 1 ? view.size : view.inner;
    const In x{floats_of(call, 0), stride};
    const Out y{call.out().as<float>(), stride};
    const auto run_range = [&](Range range, int) {
      if (view.inner == 1) return along_rows(x.from(range.begin), y.from(range.begin), range.size(), view.size);
      for_row_pieces(range, view.inner, [&](int64_t outer, Range columns) {
        const int64_t row = outer * view.size;
        routines_.softmax_columns(is_log_, x.from(row, columns.begin), y.from(row, columns.begin), view.size,
                                  columns.size());
      });
    };
    pool_.split(view.outer * view.inner, 6 * pass_cycles(view.count()), run_range, view.inner == 1 ? 1 : kLine);
  }

 private:
  // Short rows would leave most of a vector idle, so they are turned into columns.
  void along_rows(In x, Out y, int64_t rows, int64_t columns) const {
    if (columns > routines_.lanes || rows < 4) return routines_.softmax_rows(is_log_, x, y, rows, columns);
    constexpr int64_t kRows = 4 * kLine;
    alignas(64) float turned[2][kLine * kRows];
    for (int64_t row = 0; row < rows; row += kRows) {
      const int64_t count = std::min(kRows, rows - row);
      routines_.transpose(x.from(row), {turned[0], kRows}, count, columns);
      routines_.softmax_columns(is_log_, {turned[0], kRows}, {turned[1], kRows}, columns, count);
      routines_.transpose({turned[1], kRows}, y.from(row), columns, count);
    }
  }

  int64_t axis_;
  bool is_log_;
};

// Lowering leaves only scales and biases that are shaped like the normalised axes.
class LayerNormKernel final : public CpuKernel {
 public:
  LayerNormKernel(const Node& node, Resources& resources)
      : CpuKernel(resources),
        axis_(node.attrs.integer("axis")),
        epsilon_(static_cast<float>(node.attrs.real("epsilon"))),
        is_rms_(node.attrs.flag("rms")) {}

  void run(Call& call) const override {
    const AxisView view = AxisView::of(call.in(0).shape, axis_);
    const int64_t count = view.size * view.inner;
    pool_.split(view.outer, 2 * pass_cycles(view.count()), [&](Range rows, int) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        routines_.normalize(floats_of(call, 0) + row * count, floats_of(call, 1), floats_of(call, 2),
                            call.out().as<float>() + row * count, count, epsilon_, is_rms_);
      }
    });
  }

 private:
  int64_t axis_;
  float epsilon_;
  bool is_rms_;
};

const KernelRegistration kKernels{
    {"Softmax", make_float_kernel<SoftmaxKernel>},
    {"LogSoftmax", make_float_kernel<SoftmaxKernel>},
    {"LayerNorm", make_float_kernel<LayerNormKernel>},
};

}  // namespace
}  // namespace treadle::core::cpu
