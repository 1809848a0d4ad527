// Dense, whose weights are packed at load, and MatMul, which packs a panel at a time as it goes.
#include <cstring>

#include "cpu/gemm.h"
#include "cpu/narrow/select.h"
#include "lower/ops.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

class DenseKernel final : public PackedKernel {
 public:
  DenseKernel(const Node& node, Resources& resources) : PackedKernel(resources), epilogue_(Dense::of(node).activation) {
    const Tensor weights = node.input(kGemmWeights)->constant()->converted(DType::f32);
    const int64_t depth = weights.shape[0], columns = weights.shape[1];
    bias_ = pack_bias(resources, node.input(kGemmBias), 0, columns);
    weights_ = pack(resources, MatrixSource::strided(weights.as<float>(), depth, columns, columns, 1));
  }

  size_t bind(Call& call) const override {
    const Shape& y = call.out().shape;
    const GemmSize size{y.count(0, y.rank() - 1), weights_.depth, weights_.columns};
    call.state<State>().partition =
        Partition(routines_, pool_.threads_for(size.cycles(routines_)), size, block_rows(size.depth));
    return 0;
  }

  void run(Call& call) const override {
    State& state = call.state<State>();
    state.backwards = !state.backwards && call.out().count() <= kTileRows * weights_.columns;
    const Gemm whole{.a = {floats_of(call, kGemmX), weights_.depth},
                     .b = weights_,
                     .c = {call.out().as<float>(), weights_.columns},
                     .bias = bias_,
                     .addend = {floats_of(call, kGemmResidual), weights_.columns},
                     .epilogue = &epilogue_,
                     .backwards = state.backwards};
    pool_.run(state.partition.tasks(), [this, whole, &partition = state.partition](int64_t task, int) {
      multiply_part(routines_, whole, partition.rows(task), partition.columns(task));
    });
  }

  std::string describe(Call& call) const override {
    return fmt::format("Dense {} to {}, {}", weights_.depth, call.out().shape,
                       call.state<State>().partition.describe());
  }

 private:
  struct State {
    Partition partition;
    alignas(64) bool backwards = false;  // apart from what the helpers read
  };

  Epilogue epilogue_;
  Matrix weights_;
  const float* bias_;
};

class MatMulKernel final : public CpuKernel {
 public:
  MatMulKernel(const Node&, Resources& resources) : CpuKernel(resources) {}

  size_t bind(Call& call) const override {
    const Shape &a = call.in(0).shape, &b = call.in(1).shape;
    State& state = call.state<State>();
    state.size = {a.rank() > 1 ? a[a.rank() - 2] : 1, a.back(), b.rank() > 1 ? b.back() : 1};
    const int rank = std::max({a.rank(), b.rank(), 2});
    state.batch = Shape(std::span(call.out().shape.begin(), rank - 2));
    state.a_strides = a.broadcast_strides(rank);
    state.b_strides = b.broadcast_strides(rank);
    if (b.count(0, std::max(b.rank() - 2, 0)) == 1) {  // then the batch is only more rows
      state.size.rows *= state.batch.count();
      state.batch = {};
    }
    const int64_t matrices = std::max<int64_t>(state.batch.count(), 1);
    state.cycles = matrices * state.size.cycles(routines_);
    const int threads = pool_.threads_for(state.cycles);
    const bool has_matrices_to_share = matrices % threads == 0 || matrices > 4 * threads;
    state.partition = Partition(routines_, has_matrices_to_share ? 1 : threads, state.size, block_rows(a.back()));
    return state.scratch.plan(0, state.size.depth * routines_.panel, threads > 1 ? pool_.threads() : 1);
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const int64_t tasks = state.partition.tasks();
    pool_.split(state.batch.count() * tasks, state.cycles, [&](Range range, int worker) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        multiply(call, state, i / tasks, i % tasks, state.scratch.of(call, worker));
      }
    });
  }

 private:
  struct State {
    GemmSize size;
    Shape batch, a_strides, b_strides;
    int64_t cycles;
    Partition partition;
    Scratch scratch;
  };

  void multiply(const Call& call, const State& state, int64_t matrix, int64_t task, float* panel) const {
    const auto [rows, depth, columns] = state.size;
    const float *a = floats_of(call, 0), *b = floats_of(call, 1);
    float* c = call.out().as<float>() + matrix * rows * columns;
    for (int axis = state.batch.rank() - 1; axis >= 0; matrix /= state.batch[axis--]) {
      a += matrix % state.batch[axis] * state.a_strides[axis];
      b += matrix % state.batch[axis] * state.b_strides[axis];
    }
    const Range own = state.partition.columns(task);
    for (int64_t column = own.begin; column < own.end; column += routines_.panel) {
      const int64_t count = std::min<int64_t>(routines_.panel, own.end - column);
      const int64_t width = round_up(count, routines_.lanes);
      const bool is_packed = width == columns;
      if (width != count) std::memset(panel, 0, depth * width * sizeof(float));
      if (!is_packed) routines_.copy({b + column, columns}, {panel, width}, depth, count);
      const Gemm gemm{.a = {a, depth}, .b = {is_packed ? b : panel, depth, count}, .c = {c + column, columns}};
      multiply_part(routines_, gemm, state.partition.rows(task), {0, count});
    }
  }
};

std::unique_ptr<Kernel> make_dense(const Node& node, Resources& resources) {
  return has_bfloat_weights(node) ? make_bfloat_kernel(node, resources) : make_kernel<DenseKernel>(node, resources);
}

const KernelRegistration kKernels{
    {Dense::kOp, make_dense},
    {"MatMul", make_float_kernel<MatMulKernel>},
};

}  // namespace
}  // namespace treadle::core::cpu
