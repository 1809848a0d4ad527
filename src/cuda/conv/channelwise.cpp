// Depthwise convolutions and pools, in which each channel keeps to itself.
#include <numeric>

#include "cuda/conv/layer.h"
#include "cuda/registry.h"

namespace treadle::core::cuda {
namespace {

using lower::FusedConv;
using lower::FusedPool;

constexpr int kThreads = 128;
// The most inputs of a window whose weights a thread holds: for four channels, and for one word of them.
constexpr int64_t kLargestWideWindow = 25, kLargestHeldWindow = 49;

// A kernel of window.cuh, and what one thread computes.
struct Variant {
  int rows, columns;
  int64_t width;
  const Function* function = nullptr;

  void compile(Source source, const std::string& name, const Window& window, Target& target) {
    define_window(source, window, rows, columns);
    function = &target.function(source.define("WIDTH", width), name);
  }

  WindowArgs args(const Call& call, const Window& window) const {
    return window_args(call, window, false, rows, columns, call.out().shape[3] / width);
  }

  void launch(const Call& call, WindowArgs args, const Numerics& numerics) const {
    args.backwards = numerics.backwards;
    CudaStream::of(call).launch(*function, {.grid = {divide_up(args.count, kThreads)}, .threads = kThreads}, args);
  }
};

class Depthwise : public LayerKernel {
 public:
  Depthwise(const Node& node, Target& target, const FusedConv& conv)
      : window_(conv.window), numerics_(Numerics::of(node, target, conv.groups)), gpu_(target.gpu()) {
    const auto& [rows, columns] = window_;
    const bool is_small = rows.extent() <= 3 && columns.extent() <= 3 && rows.stride <= 2 && columns.stride <= 2;
    const int64_t area = rows.extent() * columns.extent(), width = std::gcd(conv.groups, 4);
    // With one word of channels a thread, the weights of a larger window fit its registers too.
    const bool is_large = !is_small && area <= kLargestHeldWindow && rows.stride * columns.stride == 1;
    const int64_t word = std::gcd(conv.groups, 4 / size_of(numerics_.x));
    few_ = is_large && area > kLargestWideWindow ? Variant{1, 2, word} : Variant{1, 1, width};
    many_ = is_small   ? Variant{rows.stride == 1 ? 4 : 2, 2, width}
            : is_large ? Variant{2, 7, word}
                       : Variant{1, 4, width};
    Source source = numerics_.source("cuda/conv/depthwise.cuh", target.gpu()).define("CHANNELS", conv.groups);
    few_.compile(Source(source).define("IN_REGISTERS", is_large || area <= kLargestWideWindow), "depthwise", window_,
                 target);
    many_.compile(source.define("IN_REGISTERS", is_small || is_large), "depthwise", window_, target);

    const std::vector<float> given = node.input(lower::kGemmWeights)->constant()->floats();
    std::vector<float> weights(given.size());
    const int64_t taps = rows.size * columns.size;
    for (int64_t i = 0; i < std::ssize(given); ++i) weights[i % taps * conv.groups + i / taps] = given[i];
    weights_ = target.upload(weights);
    bias_ = upload_bias(node, target, 1, conv.groups);
  }

  void run(Call& call) const override {
    const Variant& variant = choose(call);
    WindowArgs args = variant.args(call, window_);
    args.weights = weights_;
    args.out = numerics_.epilogue(call, bias_);
    variant.launch(call, args, numerics_);
  }

  std::string describe(Call& call) const override {
    return fmt::format("depthwise {}x{}", choose(call).rows, choose(call).columns);
  }

 private:
  // Larger tiles load less, but need enough of them to fill the GPU.
  const Variant& choose(const Call& call) const {
    return many_.args(call, window_).count >= 256U * gpu_.multiprocessors ? many_ : few_;
  }

  Window window_;
  Numerics numerics_;
  const Gpu& gpu_;
  Variant few_, many_;
  const float *weights_, *bias_;
};

class Pool : public Kernel {
 public:
  Pool(const Node& node, Target& target) : pool_(FusedPool::of(node)) {
    const int64_t channels = fixed_count(std::span(node.output()->dims()).last(1));
    numerics_ = Numerics::of(node, target, channels);
    variant_ = {1, 1, channels > 0 ? std::gcd(channels, 16 / size_of(numerics_.y)) : 1};
    Source source = numerics_.source("cuda/conv/pool.cuh", target.gpu()).define("CHANNELS", channels);
    variant_.compile(source.define("AVERAGE", pool_.average).define("COUNT_PADS", pool_.count_pads), "pool",
                     pool_.window, target);
  }

  void run(Call& call) const override {
    WindowArgs args = variant_.args(call, pool_.window);
    args.out = numerics_.epilogue(call, nullptr);
    variant_.launch(call, args, numerics_);
  }

 private:
  FusedPool pool_;
  Numerics numerics_;
  Variant variant_;
};

const KernelRegistration kPool(FusedPool::kOp, make_kernel<Pool>);

}  // namespace

std::unique_ptr<Kernel> make_depthwise(const Node& node, Target& target) {
  const FusedConv conv = FusedConv::of(node);
  const Shape& weights = node.input(lower::kGemmWeights)->constant()->shape;
  if (conv.groups == 1 || weights[0] != conv.groups || weights[3] != 1) return nullptr;
  return std::make_unique<Depthwise>(node, target, conv);
}

}  // namespace treadle::core::cuda
