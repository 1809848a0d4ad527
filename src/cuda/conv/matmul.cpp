// MatMul of operands that arrive at run time.
#include "cuda/conv/plain.h"
#include "cuda/conv/tiled_gemm.h"
#include "cuda/registry.h"

namespace treadle::core::cuda {
namespace {

GemmArgs matmul_args(const Call& call, const Numerics& numerics) {
  Shape a = call.in(0).shape, b = call.in(1).shape;
  if (a.rank() == 1) a = {1, a[0]};
  if (b.rank() == 1) b = {b[0], 1};
  const int rank = std::max(a.rank(), b.rank());
  const Shape a_strides = a.broadcast_strides(rank), b_strides = b.broadcast_strides(rank);
  // Where one matrix serves every batch, the batches are just more rows.
  const bool one_matrix = b.count(0, b.rank() - 2) == 1;

  GemmArgs args{.x = call.in(0).data, .weights = call.in(1).data, .out = numerics.epilogue(call, nullptr)};
  set_matrix(args, a.count(one_matrix ? 0 : a.rank() - 2, a.rank() - 1), a.back(), call.in(0).dtype);
  args.out.channels = args.out.stride = to_index(b.back());
  args.y_batch_stride = args.pixels * b.back();
  args.batches = to_index(call.out().count() / args.y_batch_stride);
  args.batch_axes = one_matrix ? 0 : rank - 2;
  for (int i = 0; i < args.batch_axes; ++i) {
    const int axis = rank - 3 - i;
    args.batch[i] = {Divisor(call.out().shape[axis]), a_strides[axis], b_strides[axis]};
  }
  return args;
}

// The last size, or 0 unless it is a constant and the rank is at least this.
int64_t fixed_last_size(const Value* value, int least_rank) {
  const bool is_fixed = value->type.has_rank() && value->rank() >= least_rank && value->dims().back().is_constant();
  return is_fixed ? value->dims().back().value() : 0;
}

class TiledMatMul : public Kernel {
 public:
  TiledMatMul(const Node& node, Target& target) {
    const int64_t depth = fixed_last_size(node.input(0), 1), columns = fixed_last_size(node.input(1), 2);
    GemmForm form{.columns = columns, .depth = depth, .packed = false};
    // Batches count much as rows do.
    if (columns > 0 && node.output()->type.has_rank()) form.pixels = fixed_count(node.output()->dims()) / columns;
    if (depth == 0 || columns == 0) aligned_.emplace(Numerics::of(node, target, kAlignment), form, target);
    numerics_ = Numerics::of(node, target, columns);
    form.gather = depth == 0 || depth % chunk_depth(numerics_) != 0;
    general_.emplace(numerics_, form, target);
  }

  void run(Call& call) const override {
    const GemmArgs args = matmul_args(call, numerics_);
    gemm_for(args).launch(CudaStream::of(call), args);
  }

  std::string describe(Call& call) const override {
    const GemmArgs args = matmul_args(call, numerics_);
    return gemm_for(args).describe(args);
  }

 private:
  static constexpr int kAlignment = 8;

  const TiledGemm& gemm_for(const GemmArgs& args) const {
    return aligned_ && args.depth % kAlignment == 0 && args.out.channels % kAlignment == 0 ? *aligned_ : *general_;
  }

  Numerics numerics_;
  // Where sizes vary, those that allow 16-byte accesses have a kernel of their own.
  std::optional<TiledGemm> general_, aligned_;
};

class PlainMatMul : public Kernel {
 public:
  PlainMatMul(const Node& node, Target& target)
      : function_(target.function(plain_source("cuda/conv/plain_matmul.cuh", node.output()->dtype()), "plain_matmul")) {
  }

  void run(Call& call) const override {
    CudaStream::of(call).launch(function_, plain_launch(call), matmul_args(call, {}));
  }

 private:
  const Function& function_;
};

std::unique_ptr<Kernel> make_matmul(const Node& node, Target& target) {
  const DType dtype = node.output()->dtype();
  return is_float(dtype) && dtype != DType::f64 ? make_kernel<TiledMatMul>(node, target)
                                                : make_kernel<PlainMatMul>(node, target);
}

const NarrowRegistration kNarrow({"MatMul", input_mask(0, 1)});
const KernelRegistration kMatMul("MatMul", make_matmul);

}  // namespace
}  // namespace treadle::core::cuda
