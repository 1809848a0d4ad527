#include "cuda/ops/fourier.cuh"

#include "cuda/ops/teams.h"
#include "cuda/registry.h"

namespace treadle::core::cuda {
namespace {

// Two buffers and the roots of unity.
constexpr int64_t kBytesPerPoint = sizeof(float) * 2 * 3;

Lanes lanes_of(const Shape& shape, int axis) {
  checked_count(shape);
  const int64_t inner = shape.count(axis + 1, shape.rank() - 1);
  return {static_cast<uint32_t>(shape.count(0, axis) * inner), static_cast<uint32_t>(shape[axis]), Divisor(inner)};
}

class FourierKernel : public Kernel {
 public:
  FourierKernel(const Node& node, Target& target, int axis, int length) : axis_(axis), length_(length) {
    const bool inverse = node.attrs.flag("inverse");
    Source source{"cuda/ops/fourier.cuh"};
    source.define("LENGTH", length)
        .define("INVERSE", inverse)
        .define("HALF_SPECTRUM", inverse && node.attrs.flag("onesided"));
    function_ = &target.function(source, "fourier");
  }

  void run(Call& call) const override {
    const View &x = call.in(0), &y = call.out();
    const FourierArgs args{x.as<float>(),
                           y.as<float>(),
                           lanes_of(x.shape, axis_),
                           lanes_of(y.shape, axis_),
                           static_cast<int>(x.shape.back()),
                           static_cast<int>(y.shape.back())};
    CudaStream::of(call).launch(*function_,
                                {.grid = {args.to.count},
                                 .threads = std::min(round_up(divide_up(length_, 2), 32), kWalkThreads),
                                 .shared_bytes = static_cast<int>(length_ * kBytesPerPoint)},
                                args);
  }

 private:
  int axis_, length_;
  const Function* function_;
};

// Lengths that vary or outgrow shared memory are left to the host.
std::unique_ptr<Kernel> make_fourier(const Node& node, Target& target) {
  const Value *x = node.input(0), *given = node.input(2);
  const Tensor* axes = node.input(1)->constant();
  if (x->dtype() != DType::f32 || !x->type.has_rank() || !axes || (given && !given->constant())) return nullptr;
  const int axis = normalize_axis(axes->get_int(0), x->rank());
  const Dim length =
      given ? Dim(given->constant()->get_int(0)) : (node.attrs.flag("inverse") ? node.output() : x)->dims()[axis];
  if (!length.is_constant() || length.value() > target.gpu().shared_bytes_per_block / kBytesPerPoint) return nullptr;
  return std::make_unique<FourierKernel>(node, target, axis, static_cast<int>(length.value()));
}

const KernelRegistration kKernel(op::Fourier, make_fourier);

}  // namespace
}  // namespace treadle::core::cuda
