// A dense layer of float32 inputs and 8-bit or 4-bit weights. The weights stay narrow in memory, and part of a panel at
// a time is widened in the cache for the float32 microkernel.
#include "cpu/narrow/layer.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

// The depth that is widened at once. With few rows, the time goes on the weights, which must then fit the L1 cache.
constexpr int64_t kShallowPass = 64, kDeepPass = 512;

class WeightOnlyDense final : public NarrowLayer {
 public:
  WeightOnlyDense(const Node& node, Resources& resources) : NarrowLayer(node, resources) {
    const Tensor& values = *node.input(kGemmWeights)->constant();
    const NarrowSource source = weights_of(node, gemm_, values, 0);
    depth_ = source.depth;
    is_packed_ = gemm_.bits <= 4 && (gemm_.block % 2 == 0 || gemm_.block >= depth_);
    column_bytes_ = is_packed_ ? divide_up(depth_, 2) : depth_;
    const int64_t padded = round_up(channels_, routines_.lanes), blocks = divide_up(depth_, gemm_.block);
    const int shift = values.dtype == DType::u8 ? 0 : is_packed_ ? 8 : 128;
    auto* packed = allocate<uint8_t>(resources.weights, column_bytes_ * padded);
    const auto pack_columns = [&](Range columns, int) {
      for (int64_t n = columns.begin; n < columns.end; ++n) {
        const int64_t panel = n - n % routines_.panel, width = width_at(panel);
        const uint8_t* from = values.as<uint8_t>() + source.column_offset(n);
        uint8_t* to = packed + panel * column_bytes_ + n - panel;
        for (int64_t k = 0; k < depth_; ++k) {
          const auto value = static_cast<uint8_t>(from[k * source.depth_stride] + shift);
          to[(is_packed_ ? k / 2 : k) * width] |= is_packed_ ? value << (k % 2 * 4) : value;
        }
      }
    };
    pool_.split(channels_, values.count(), pack_columns, routines_.panel);
    values_ = packed;

    // A panel's scales and offsets lie together, block by block.
    auto* parameters = allocate<float>(resources.weights, 2 * blocks * padded);
    const auto* scales = node.input(kGemmBlockScale)->constant()->as<float>();
    const Value* zero_points = node.input(kGemmWeightZeroPoint);
    for (int64_t i = 0; i < blocks * channels_; ++i) {
      const int64_t n = i % channels_, panel = n - n % routines_.panel, width = width_at(panel);
      float* to = parameters + 2 * (panel * blocks + i / channels_ * width) + n - panel;
      to[0] = scales[i];
      to[width] =
          -scales[i] * (static_cast<float>(shift) + (zero_points ? zero_points->constant()->as<float>()[i] : 0));
    }
    parameters_ = {parameters, 2 * blocks};
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    const GemmSize size{call.out().count() / channels_, depth_, channels_};
    state.partition = Partition(routines_, pool_.threads_for(size.cycles(routines_)), size, kMaxBlockRows);
    return state.scratch.plan(0, (kDeepPass + std::min(size.rows, kMaxBlockRows)) * routines_.panel,
                              std::min<int64_t>(pool_.threads(), state.partition.tasks()));
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    pool_.run(state.partition.tasks(), [&](int64_t task, int worker) {
      const Range columns = state.partition.columns(task);
      for_blocks(state.partition.rows(task), kMaxBlockRows, [&](Range rows) {
        for (int64_t column = columns.begin; rows.size() > 0 && column < columns.end; column += routines_.panel)
          multiply_panel(call, rows, column, state.scratch.of(call, worker));
      });
    });
  }

  std::string describe(Call& call) const override {
    return fmt::format("QuantizedDense {} to {}, {}-bit weights in blocks of {}, {}", depth_, call.out().shape,
                       gemm_.bits, gemm_.block, call.state<State>().partition.describe());
  }

 private:
  struct State {
    Partition partition;
    Scratch scratch;
  };

  int64_t width_at(int64_t column) const {
    return std::min<int64_t>(routines_.panel, round_up(channels_ - column, routines_.lanes));
  }

  void widen(int64_t column, Range depth, float* to) const {
    const int64_t width = width_at(column);
    for_row_pieces(depth, gemm_.block, [&](int64_t block, Range within) {
      const int64_t k = block * gemm_.block + within.begin;
      const float* scale = parameters_[column] + 2 * block * width;
      narrow_.widen_weights({values_ + column * column_bytes_ + (is_packed_ ? k / 2 : k) * width, is_packed_,
                             within.size(), width, scale, scale + width, to + (k - depth.begin) * width});
    });
  }

  void multiply_panel(const Call& call, Range rows, int64_t column, float* scratch) const {
    const int64_t width = width_at(column), pass = rows.size() <= kTileRows ? kShallowPass : kDeepPass;
    const Out accumulators{scratch + kDeepPass * routines_.panel, width};
    for (int64_t first = 0; first < depth_; first += pass) {
      const Range depth{first, std::min(first + pass, depth_)};
      widen(column, depth, scratch);
      routines_.multiply({.a = In{floats_of(call, kGemmX), depth_}.from(rows.begin, first),
                          .rows = rows.size(),
                          .b = {scratch, depth.size(), width},
                          .columns = {0, width},
                          .c = accumulators,
                          .addend = first == 0 ? In{} : In(accumulators)});
    }
    finish(call, accumulators, rows, {column, std::min(column + width, channels_)});
  }

  int64_t depth_, column_bytes_;
  bool is_packed_;  // two weights to a byte
  const uint8_t* values_;
  In parameters_;
};

}  // namespace

std::unique_ptr<Kernel> make_weight_only_dense(const Node& node, Resources& resources) {
  return std::make_unique<WeightOnlyDense>(node, resources);
}

}  // namespace treadle::core::cpu
