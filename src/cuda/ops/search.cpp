// TopK and NonZero.

#include "cuda/ops/search.cuh"

#include <numeric>

#include "cuda/ops/teams.h"
#include "cuda/registry.h"

namespace treadle::core::cuda {
namespace {

const Function& search_function(const Node& node, Target& target, const char* name) {
  return target.function(Source{"cuda/ops/search.cuh"}.define("T", node.input(0)->dtype()), name);
}

class TopKKernel : public Kernel {
 public:
  TopKKernel(const Node& node, Target& target) : function_(search_function(node, target, "top_k")) {}

  size_t bind(Call& call) const override {
    if (call.out().count() == 0) return 0;
    const TopKArgs args = arguments(call);
    return sizeof(Ranked) * args.padded * args.from_lanes.count;
  }

  void run(Call& call) const override {
    const TopKArgs args = arguments(call);
    const int threads = std::clamp(static_cast<int>(std::bit_ceil(args.from_lanes.length) / 2), 32, kMaxTeamThreads);
    CudaStream::of(call).launch(function_, {.grid = {args.from_lanes.count}, .threads = threads}, args);
  }

 private:
  static TopKArgs arguments(const Call& call) {
    constexpr uint32_t kSortedWhole = 64;
    const int64_t axis = call.attrs().integer("axis");
    const Lanes from = lanes_along(call.in(0).shape, axis), to = lanes_along(call.out().shape, axis);
    const uint32_t kept = from.length <= kSortedWhole ? from.length : to.length;
    return {.from_lanes = from,
            .to_lanes = to,
            .from = call.in(0).data,
            .values = call.out(0).data,
            .indices = call.out(1).as<int64_t>(),
            .scratch = static_cast<Ranked*>(call.scratch()),
            .kept = kept,
            .padded = std::bit_ceil(kept),
            .largest = call.attrs().flag("largest")};
  }

  const Function& function_;
};

class NonZeroKernel : public Kernel {
 public:
  NonZeroKernel(const Node& node, Target& target)
      : count_(search_function(node, target, "count_non_zero")),
        list_(search_function(node, target, "list_non_zero")) {}

  size_t bind(Call& /*call*/) const override { return kMaxStretches * sizeof(uint32_t); }

  void run(Call& call) const override {
    CudaStream& stream = CudaStream::of(call);
    const View& x = call.in(0);
    NonZeroArgs args{.from = x.data, .count = checked_count(x.shape), .found = static_cast<uint32_t*>(call.scratch())};
    args.stretch = std::max(128U, divide_up(args.count, kMaxStretches));
    const Launch shape{.grid = {divide_up(args.count, args.stretch)}, .threads = 32};
    stream.launch(count_, shape, args);
    uint32_t found[kMaxStretches];
    stream.copy(found, args.found, shape.grid.x * sizeof(uint32_t), Stream::Copy::to_host);

    args.total = std::accumulate(found, found + shape.grid.x, int64_t{0});
    args.to = call.allocate(0, {x.rank(), args.total}).as<int64_t>();
    for (const int64_t size : x.shape) args.sizes[args.rank++] = Divisor(size);
    stream.launch(list_, shape, args);
  }

 private:
  static constexpr int kMaxStretches = 2048;

  const Function &count_, &list_;
};

const KernelRegistration kKernels[] = {{"TopK", make_kernel<TopKKernel>}, {"NonZero", make_kernel<NonZeroKernel>}};

}  // namespace
}  // namespace treadle::core::cuda
