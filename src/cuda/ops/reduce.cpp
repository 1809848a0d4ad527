// The Reduce ops, ArgMax and ArgMin, CumSum and CumProd.

#include "cuda/ops/reduce.cuh"

#include "cuda/ops/teams.h"
#include "cuda/registry.h"
#include "ops/reduce.h"

namespace treadle::core::cuda {
namespace {

constexpr const char* kFile = "cuda/ops/reduce.cuh";

DType total_dtype(DType dtype) {
  if (is_float(dtype)) return dtype == DType::f64 ? dtype : DType::f32;
  return is_integer(dtype) && !is_unsigned(dtype) ? DType::i64 : DType::u64;
}

Source combining(const Node& node, Reduction reduction) {
  // In the order of Reduction. An infinity converts to an integer type's limit.
  constexpr const char* kMonoids[][2] = {{"math::Add", "0"},
                                         {"math::Add", "0"},
                                         {"math::Max", "-infinity()"},
                                         {"math::Min", "infinity()"},
                                         {"math::Mul", "1"}};
  const auto [combine, identity] = kMonoids[static_cast<int>(reduction)];
  const DType dtype = node.input(0)->dtype();
  const bool picks = reduction == Reduction::Max || reduction == Reduction::Min;
  return Source{kFile}
      .define("T", dtype)
      .define("TOTAL", picks && is_integer(dtype) ? dtype : total_dtype(dtype))
      .define("COMBINE", combine)
      .define("IDENTITY", identity)
      .define("AVERAGE", reduction == Reduction::Mean);
}

Source searching(const Node& node) {
  return Source{kFile}
      .define("T", node.input(0)->dtype())
      .define("LARGEST", node.is(op::ArgMax))
      .define("LAST", node.attrs.flag("last"));
}

class ReduceKernel : public Kernel {
 public:
  ReduceKernel(const Node& node, Target& target) : gpu_(target.gpu()) {
    const auto reduction = as_reduction(node);
    const Source source = reduction ? combining(node, *reduction) : searching(node);
    if (!reduction) axis_ = node.attrs.integer("axis");
    reduce_ = &target.function(source, "reduce");
    reduce_parts_ = &target.function(source, "reduce_parts");
  }

  size_t bind(Call& call) const override {
    const View& x = call.in(0);
    const uint32_t axes =
        axis_ ? 1U << normalize_axis(*axis_, x.rank()) : reduced_axes(call.has(1) ? &call.in(1) : nullptr, x.rank());
    Shape kept = x.shape, reduced = x.shape;
    for (int axis = 0; axis < x.rank(); ++axis) ((axes >> axis & 1U) != 0 ? kept : reduced)[axis] = 1;

    ReduceArgs& args = call.state<ReduceArgs>();
    args.lane_starts = args.steps = strided(x, x.shape.strides());
    args.lanes = make_walk(kept, args.lane_starts);
    args.along = make_walk(reduced, args.steps);
    args.teams = choose_teams(gpu_, args.lanes.count, args.along.count, inner_stride(args.along, args.steps) != 1);
    // A second launch pays only if it saves every thread many loads.
    constexpr int64_t kFewestLoads = 6;
    const int64_t blocks = std::max<int64_t>(team_each(args.teams, args.lanes.count).grid.x, 1);
    const int64_t parts =
        std::min(2 * gpu_.multiprocessors / blocks, args.along.count / args.teams.members / kFewestLoads);
    args.parts = static_cast<uint32_t>(std::max<int64_t>(parts, 1));
    args.part_length = divide_up(args.along.count, args.parts);
    return args.parts == 1 ? 0 : size_t{kPartialBytes} * args.parts * args.lanes.count;
  }

  void run(Call& call) const override {
    ReduceArgs& args = call.state<ReduceArgs>();
    args.steps.data = call.in(0).as<char>();
    args.partials = call.scratch();
    args.to = call.out().data;
    Launch shape = team_each(args.teams, args.lanes.count);
    shape.grid.y = args.parts;
    CudaStream::of(call).launch(*reduce_, shape, args);
    if (args.parts > 1) CudaStream::of(call).launch(*reduce_parts_, thread_each(args.lanes.count), args);
  }

 private:
  const Gpu& gpu_;
  std::optional<int64_t> axis_;  // of a search
  const Function *reduce_, *reduce_parts_;
};

class ScanKernel : public Kernel {
 public:
  ScanKernel(const Node& node, Target& target)
      : gpu_(target.gpu()),
        function_(target.function(combining(node, node.is(op::CumSum) ? Reduction::Sum : Reduction::Prod), "scan")) {}

  void run(Call& call) const override {
    const Lanes lanes = lanes_along(call.in(0).shape, call.in(1).get_int(0));
    const ScanArgs args{lanes,           choose_teams(gpu_, lanes),      call.in(0).data,
                        call.out().data, call.attrs().flag("exclusive"), call.attrs().flag("reverse")};
    CudaStream::of(call).launch(function_, team_each(args.teams, lanes.count), args);
  }

 private:
  const Gpu& gpu_;
  const Function& function_;
};

const KernelRegistration kKernels[] = {
    {"ReduceSum", make_kernel<ReduceKernel>},  {"ReduceMean", make_kernel<ReduceKernel>},
    {"ReduceMax", make_kernel<ReduceKernel>},  {"ReduceMin", make_kernel<ReduceKernel>},
    {"ReduceProd", make_kernel<ReduceKernel>}, {"ArgMax", make_kernel<ReduceKernel>},
    {"ArgMin", make_kernel<ReduceKernel>},     {"CumSum", make_kernel<ScanKernel>},
    {"CumProd", make_kernel<ScanKernel>},
};

}  // namespace
}  // namespace treadle::core::cuda
