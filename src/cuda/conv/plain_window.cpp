// The convolutions and pools that lowering leaves: with more axes, other dtypes, or weights that arrive at run time.
#include "cuda/conv/args.cuh"
#include "cuda/conv/plain.h"
#include "cuda/registry.h"
#include "ops/window.h"

namespace treadle::core::cuda {
namespace {

bool is_convolution(const Node& node) { return node.is(op::Conv) || node.is(op::ConvTranspose); }

class PlainWindow : public Kernel {
 public:
  PlainWindow(const Node& node, Target& target, const Ints& sizes)
      : window_(window_of(node.attrs, sizes)),
        function_(target.function(plain_source("cuda/conv/plain_window.cuh", node.input(0)->dtype())
                                      .define("AXES", std::ssize(sizes))
                                      .define("MODE", std::string(node.op().name)),
                                  "plain_window")) {}

  void run(Call& call) const override {
    const View &x = call.in(0), &y = call.out();
    PlainArgs args{.x = x.data,
                   .weights = call.has(1) ? call.in(1).data : nullptr,
                   .bias = call.has(2) ? call.in(2).data : nullptr,
                   .y = y.data,
                   .count = y.count(),
                   .x_channels = x.shape[1],
                   .y_channels = y.shape[1],
                   .groups = is_convolution(call.node()) ? call.attrs().integer("groups") : 1,
                   .count_pads = call.node().is(op::AveragePool) && call.attrs().flag("count_pads")};
    for (int i = 0; i < std::ssize(window_); ++i) args.axis[i] = resolve(call, i);
    CudaStream::of(call).launch(function_, plain_launch(call), args);
  }

 private:
  PlainAxis resolve(const Call& call, int i) const {
    const int64_t input = call.in(0).shape[i + 2], output = call.out().shape[i + 2];
    WindowAxis axis = window_[i];
    if (call.has(1)) axis.size = call.in(1).shape[i + 2];
    if (call.node().is(op::ConvTranspose)) {
      const Ints& extra = call.attrs().ints("output_padding");
      axis = axis.resolved_transposed(input, output, extra.empty() ? 0 : extra[i]);
    } else {
      axis = axis.resolved(input);
    }
    return {input, output, axis.size, axis.stride, axis.dilation, axis.pad_begin, axis.pad_end};
  }

  std::vector<WindowAxis> window_;  // a convolution's sizes come with its weights
  const Function& function_;
};

std::unique_ptr<Kernel> make_plain(const Node& node, Target& target) {
  const bool only_compares = node.is(op::MaxPool) || node.is(op::MaxPoolIndices);
  if (!node.output()->type.has_rank() || !(only_compares || is_float(node.input(0)->dtype()))) return nullptr;
  return std::make_unique<PlainWindow>(
      node, target, is_convolution(node) ? Ints(node.output()->rank() - 2, 1) : node.attrs.ints("size"));
}

const KernelRegistration kKernels[] = {{"Conv", make_plain},
                                       {"ConvTranspose", make_plain},
                                       {"MaxPool", make_plain},
                                       {"MaxPoolIndices", make_plain},
                                       {"AveragePool", make_plain}};

}  // namespace
}  // namespace treadle::core::cuda
