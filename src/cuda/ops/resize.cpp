#include "cuda/ops/resize.cuh"

#include <algorithm>
#include <utility>

#include "cuda/ops/walk.h"
#include "cuda/registry.h"
#include "ops/resize.h"

namespace treadle::core::cuda {
namespace {

class ResizeKernel : public Kernel {
 public:
  ResizeKernel(const Node& node, Target& target) : resampling_(Resampling::of(node.attrs)) {
    const DType dtype = node.output()->dtype();
    Source source{"cuda/ops/resize.cuh"};
    source.define("T", dtype).define("REAL", is_float(dtype) && dtype != DType::f64 ? DType::f32 : DType::f64);
    single_ = &target.function(source, "resize");
    packed_ = &target.function(source, "resize_packed");
    if (is_float(dtype) && dtype != DType::f64) bilinear_ = &target.function(source, "resize_bilinear");
  }

  size_t bind(Call& call) const override {
    const View &x = call.in(kResizeX), &y = call.out();
    if (y.count() == 0) return 0;
    State& state = call.state<State>();
    ResizeArgs& args = state.args;
    args = {.from = strided(x, x.shape.strides()), .combinations = 1, .extrapolation = resampling_.extrapolation};
    state.table.clear();
    for (int axis = 0; axis < x.rank(); ++axis) {
      const ResizeAxis resized = ResizeAxis::of(call, axis);
      if (resized.is_identity()) continue;
      state.taps.compute(resampling_, resized);
      args.axes[args.axis_count++] = {Divisor(y.shape.count(axis + 1, y.rank())), Divisor(resized.output),
                                      Divisor(state.taps.count), static_cast<uint32_t>(state.table.size())};
      args.combinations = checked_count({args.combinations, state.taps.count});
      append_taps(state, std::exchange(args.from.strides[axis], 0));
    }
    args.walk = make_walk(y.shape, args.from);
    const int width = kPackBytes / size_of(y.dtype);
    bool packs = pack_width(args.walk, args.from, width) == width;
    for (int i = 0; i < args.axis_count; ++i) packs &= args.axes[i].stride.value % width == 0;
    if (packs) pack_walk(args.walk, {&args.from, 1}, width);
    const bool is_bilinear = bilinear_ && args.axis_count == 2 && args.axes[0].taps.value == 2 &&
                             args.axes[1].taps.value == 2 &&
                             std::ranges::none_of(state.table, [](const Tap& tap) { return tap.offset < 0; });
    state.function = !packs ? single_ : is_bilinear ? bilinear_ : packed_;

    CudaStream& stream = CudaStream::of(call);
    const size_t bytes = state.table.size() * sizeof(Tap);
    state.uploaded.reserve(stream, bytes);
    stream.copy(state.uploaded.data(), state.table.data(), bytes, Stream::Copy::to_device);
    args.taps = state.uploaded.data<Tap>();
    return 0;
  }

  void run(Call& call) const override {
    State& state = call.state<State>();
    state.args.from.data = call.in(kResizeX).as<char>();
    state.args.to = call.out().data;
    CudaStream::of(call).launch(*state.function, thread_each(state.args.walk.count), state.args);
  }

 private:
  struct State {
    ResizeArgs args;
    const Function* function;
    ResizeTaps taps;
    std::vector<Tap> table;
    Counters uploaded;
  };

  static void append_taps(State& state, int32_t stride) {
    const ResizeTaps& taps = state.taps;
    for (size_t i = 0; i < taps.indices.size(); ++i) {
      const int32_t offset = taps.outside[i / taps.count] != 0 ? -1 : taps.indices[i] * stride;
      state.table.push_back({offset, static_cast<float>(taps.weights[i]), taps.weights[i]});
    }
  }

  Resampling resampling_;
  const Function *single_, *packed_, *bilinear_ = nullptr;
};

const KernelRegistration kKernel("Resize", make_kernel<ResizeKernel>);

}  // namespace
}  // namespace treadle::core::cuda
