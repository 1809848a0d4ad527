// Softmax, LogSoftmax, LayerNorm and LRN.

#include "cuda/ops/normalize.cuh"

#include "cuda/ops/teams.h"
#include "cuda/registry.h"

namespace treadle::cuda {
namespace {

class NormalizeKernel : public Kernel {
 protected:
  NormalizeKernel(const Node& node, Target& target, const char* name)
      : gpu_(target.gpu()),
        function_(target.function(Source{"cuda/ops/normalize.cuh"}.define("T", node.output()->dtype()), name)) {}

  const Gpu& gpu_;
  const Function& function_;
};

class SoftmaxKernel : public NormalizeKernel {
 public:
  SoftmaxKernel(const Node& node, Target& target) : NormalizeKernel(node, target, "softmax") {}

  void run(Call& call) const override {
    const Lanes lanes = lanes_along(call.in(0).shape, call.attrs().integer("axis"));
    const SoftmaxArgs args{lanes, choose_teams(gpu_, lanes), call.in(0).data, call.out().data,
                           call.node().is("LogSoftmax")};
    CudaStream::of(call).launch(function_, team_each(args.teams, lanes.count), args);
  }
};

class LayerNormKernel : public NormalizeKernel {
 public:
  LayerNormKernel(const Node& node, Target& target) : NormalizeKernel(node, target, "layer_norm") {}

  void run(Call& call) const override {
    const View& x = call.in(0);
    const Lanes lanes = lanes_along(x.shape, normalize_axis(call.attrs().integer("axis"), x.rank()), x.rank());
    LayerNormArgs args{.lanes = lanes,
                       .teams = choose_teams(gpu_, lanes),
                       .from = x.data,
                       .to = call.out().data,
                       .epsilon = call.attrs().real("epsilon"),
                       .centers = !call.attrs().flag("rms")};
    for (const int input : {1, 2}) {
      if (call.has(input)) args.affine[input - 1] = broadcast(call.in(input), x.rank());
    }
    args.walk = make_walk(x.shape, args.affine);
    CudaStream::of(call).launch(function_, team_each(args.teams, lanes.count), args);
  }
};

class LrnKernel : public NormalizeKernel {
 public:
  LrnKernel(const Node& node, Target& target) : NormalizeKernel(node, target, "lrn") {}

  void run(Call& call) const override {
    const View& x = call.in(0);
    const Attrs& attrs = call.attrs();
    const auto size = static_cast<uint32_t>(attrs.integer("size"));
    const LrnArgs args{.channels = lanes_along(x.shape, 1),
                       .channel_count = Divisor(x.shape[1]),
                       .from = x.data,
                       .to = call.out().data,
                       .size = size,
                       .factor = attrs.real("alpha") / size,
                       .beta = attrs.real("beta"),
                       .bias = attrs.real("bias")};
    CudaStream::of(call).launch(function_, thread_each(x.count()), args);
  }
};

const KernelRegistration kKernels[] = {
    {"Softmax", make_kernel<SoftmaxKernel>},
    {"LogSoftmax", make_kernel<SoftmaxKernel>},
    {"LayerNorm", make_kernel<LayerNormKernel>},
    {"LRN", make_kernel<LrnKernel>},
};

}  // namespace
}  // namespace treadle::cuda
