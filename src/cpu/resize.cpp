// Resize, one axis at a time.
#include "ops/resize.h"

#include "cpu/narrow/byte_ops.h"

namespace treadle::core::cpu {
namespace {

class ResizeKernel final : public CpuKernel {
 public:
  ResizeKernel(const Node& node, Resources& resources)
      : CpuKernel(resources),
        resampling_(Resampling::of(node.attrs)),
        narrow_(narrow_routines(routines_)),
        output_(node.is(ByteOp::kResize) ? ByteOp::of(node).output : Levels()) {}

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    state.count = 0;
    Shape shape = call.in(kResizeX).shape;
    int64_t floats = 0;
    const auto add_pass = [&](int axis, bool shrinks) {
      const ResizeAxis resized = ResizeAxis::of(call, axis);
      if (resized.is_identity() || shrinks != (resized.output < resized.input)) return;
      if (state.count > 0) floats += static_cast<int64_t>(checked_bytes(DType::f32, shape) / sizeof(float));
      Pass& pass = state.passes[state.count++];
      pass.from = AxisView::of(shape, axis);
      pass.size = shape[axis] = resized.output;
      state.taps.compute(resampling_, resized);
      pass.taps = state.taps.count;
      pass.indices.assign(state.taps.indices.begin(), state.taps.indices.end());
      pass.weights.assign(state.taps.weights.begin(), state.taps.weights.end());
    };
    // The inner axes, whose runs are short, go when the tensor is smallest.
    for (int axis = 0; axis < shape.rank(); ++axis) add_pass(axis, true);
    for (int axis = shape.rank() - 1; axis >= 0; --axis) add_pass(axis, false);
    return floats * sizeof(float);
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const float* x = floats_of(call, kResizeX);
    if (state.count == 0 && output_.is_float()) std::copy_n(x, call.out().count(), call.out().as<float>());
    if (state.count == 0 && !output_.is_float())
      narrow_.quantize(x, call.out().as<uint8_t>(), call.out().count(), output_);
    float* spare = Scratch::shared(call);
    for (int i = 0; i < state.count; ++i) {
      const Pass& pass = state.passes[i];
      const bool is_last = i + 1 == state.count;
      float* y = is_last ? call.out().as<float>() : spare;
      const int64_t rows = pass.from.outer * pass.size;
      pool_.split(rows, pass.taps * (rows + pass_cycles(rows * pass.from.inner)), [&](Range part, int) {
        if (is_last && !output_.is_float()) return resample_to_bytes(pass, x, call.out().as<uint8_t>(), part);
        resample(pass, x, y, part);
      });
      x = y;
      if (y == spare) spare += rows * pass.from.inner;
    }
  }

 private:
  struct Pass {
    AxisView from;
    int64_t size, taps;
    Ints indices;
    std::vector<float> weights;
  };
  struct State {
    std::array<Pass, kMaxRank> passes;
    int count;
    ResizeTaps taps;
  };

  void resample(const Pass& pass, const float* x, float* y, Range rows) const {
    const int64_t inner = pass.from.inner, taps = pass.taps;
    for_row_pieces(rows, pass.size, [&](int64_t outer, Range part) {
      const In from = In{x, inner}.from(outer * pass.from.size);
      const Out to = Out{y, inner}.from(outer * pass.size);
      for (int64_t i = part.begin; i < part.end; ++i) {
        const int64_t* indices = &pass.indices[i * taps];
        const float* weights = &pass.weights[i * taps];
        if (inner > 1) {
          routines_.blend_rows(from, indices, weights, taps, to[i], inner);
          continue;
        }
        float sum = 0;
        for (int64_t tap = 0; tap < taps; ++tap) sum += weights[tap] * from.data[indices[tap]];
        to.data[i] = sum;
      }
    });
  }

  // The floats gather in a buffer that stays in the nearest cache.
  void resample_to_bytes(const Pass& pass, const float* x, uint8_t* y, Range rows) const {
    constexpr int64_t kBuffered = 2048;
    const int64_t inner = pass.from.inner, taps = pass.taps;
    alignas(kLineBytes) float buffer[kBuffered];
    for (int64_t first = rows.begin * inner, end = rows.end * inner; first < end; first += kBuffered) {
      const Range part{first, std::min(first + kBuffered, end)};
      for_row_pieces(part, inner, [&](int64_t row, Range columns) {
        const In from = In{x, inner}.from(row / pass.size * pass.from.size, columns.begin);
        const int64_t at = row % pass.size * taps;
        routines_.blend_rows(from, &pass.indices[at], &pass.weights[at], taps,
                             buffer + (row * inner + columns.begin - first), columns.size());
      });
      narrow_.quantize(buffer, y + first, part.size(), output_);
    }
  }

  Resampling resampling_;
  NarrowRoutines narrow_;
  Levels output_;
};

std::unique_ptr<Kernel> make_resize(const Node& node, Resources& resources) {
  if (Resampling::of(node.attrs).coordinates == Resampling::Coordinates::tf_crop_and_resize) return nullptr;
  return make_float_kernel<ResizeKernel>(node, resources);
}

const KernelRegistration kKernels{{op::Resize, make_resize}, {ByteOp::kResize, make_resize}};

}  // namespace
}  // namespace treadle::core::cpu
