#include "cpu/conv/layer.h"

#include "cpu/narrow/select.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

class LayerKernel final : public PackedKernel {
 public:
  LayerKernel(const Node& node, Resources& resources) : PackedKernel(resources), layer_(make_layer(node, resources)) {}

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    state.geometry = layer_->geometry(call.in(kGemmX).shape);
    const int threads = pool_.threads_for(layer_->cycles(state.geometry));
    state.partition = layer_->partition(state.geometry, threads);
    const int64_t workers = std::min<int64_t>(pool_.threads(), state.partition.tasks());
    return state.scratch.plan(0, layer_->scratch_floats(state.geometry), workers);
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const Images images{floats_of(call, kGemmX), floats_of(call, kGemmResidual), call.out().as<float>()};
    layer_->run(pool_, state.geometry, state.partition, images, call, state.scratch);
  }

  std::string describe(Call& call) const override {
    const State& state = call.state<State>();
    const Geometry& g = state.geometry;
    return fmt::format("{} {}x{} {} to {}, {}", layer_->name(), g.y.window.size, g.x.window.size, g.in_channels,
                       g.output(), state.partition.describe());
  }

 private:
  struct State {
    Geometry geometry;
    Partition partition;
    Scratch scratch;
  };

  std::unique_ptr<Layer> layer_;
};

std::unique_ptr<Kernel> make_conv(const Node& node, Resources& resources) {
  if (has_bfloat_weights(node)) return make_bfloat_kernel(node, resources);
  return winograd_tile(node) > 0 ? make_winograd_conv(node, resources) : make_kernel<LayerKernel>(node, resources);
}

std::unique_ptr<Kernel> make_pool_kernel(const Node& node, Resources& resources) {
  return is_float(node.input(0)->dtype()) ? make_kernel<LayerKernel>(node, resources) : make_byte_pool(node, resources);
}

const KernelRegistration kKernels{
    {FusedConv::kOp, make_conv},
    {FusedPool::kOp, make_pool_kernel},
};

}  // namespace

Range Extent::taps(int64_t output) const {
  const int64_t first = output * window.stride - window.pad_begin;
  if (first >= 0 && first + window.extent() <= in) return {0, window.size};
  const auto taps_before = [&](int64_t at) {
    return std::min(window.size, divide_up(std::max<int64_t>(at - first, 0), window.dilation));
  };
  return {taps_before(0), taps_before(in)};
}

Range Extent::inputs(Range outputs) const {
  if (outputs.size() == 0) return {};
  return {std::clamp<int64_t>(outputs.begin * window.stride - window.pad_begin, 0, in),
          std::clamp<int64_t>((outputs.end - 1) * window.stride - window.pad_begin + window.extent(), 0, in)};
}

Extent Extent::part(Range outputs) const {
  const Range read = inputs(outputs);
  Extent result{read.size(), outputs.size(), window};
  result.window.pad_begin += read.begin - outputs.begin * window.stride;
  result.window.pad_end += in - read.end;
  return result;
}

Geometry Geometry::of(const Shape& input, const std::array<WindowAxis, 2>& window, int64_t out_channels) {
  const auto extent = [&](int axis) {
    const int64_t in = input[axis + 1];
    return Extent{in, window[axis].output_size(in).value(), window[axis].resolved(in)};
  };
  return {input[0], input[3], out_channels, extent(0), extent(1)};
}

Filters::Filters(const Node& node)
    : conv(FusedConv::of(node)),
      weights(node.input(kGemmWeights)->constant()->converted(DType::f32)),
      count(weights.shape[0]),
      channels(weights.shape[3]),
      taps(conv.window[0].size * conv.window[1].size) {}

void Layer::run(ThreadPool& pool, const Geometry& geometry, const Partition& partition, Images images, const Call& call,
                const Scratch& scratch) const {
  pool.run(partition.tasks(), [this, images, &geometry, &partition, &call, &scratch](int64_t task, int worker) {
    compute(geometry, images, partition.rows(task), partition.columns(task), scratch.of(call, worker));
  });
}

std::unique_ptr<Layer> make_layer(const Node& node, Resources& resources) {
  if (node.is(FusedPool::kOp)) return make_pool(node, resources);
  return Filters(node).is_depthwise() ? make_depthwise_conv(node, resources) : make_direct_conv(node, resources);
}

}  // namespace treadle::core::cpu
