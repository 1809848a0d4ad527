// Attention, in memory that does not grow with the number of keys; and rotary positions.
#include "cpu/attention.h"

#include "cpu/kernel.h"
#include "cpu/narrow/attention.h"

namespace treadle::core::cpu {
namespace {

using lower::FusedAttention;
using lower::FusedRotary;
using lower::StridedOperand;

class AttentionKernel final : public CpuKernel {
 public:
  AttentionKernel(const Node& node, Resources& resources)
      : CpuKernel(resources),
        attention_(Attention::of(node.attrs)),
        bfloat_(node.attrs.flag("bfloat16") ? attention_microkernel(routines_) : nullptr) {}

  size_t bind(Call& call) const override {
    const FusedAttention::Operands all = FusedAttention::operands(call);
    const int64_t floats = QueryBlock::scratch_floats(routines_.panel, all.query.sizes[3], all.value.sizes[3]);
    State& state = call.state<State>();
    state.rounded.reset();
    if (bfloat_ && all.query.sizes[2] >= kFewestBfloatQueries) state.rounded.emplace(*bfloat_, all);
    return state.scratch.plan(state.rounded ? state.rounded->floats() : 0, floats, pool_.threads());
  }

  void run(Call& call) const override {
    const FusedAttention::Operands all = FusedAttention::operands_on_host(call);
    const auto [batch, heads, queries, depth] = all.query.sizes;
    const int64_t blocks = divide_up(queries, routines_.panel), tasks = batch * heads * blocks;
    // A few queries wait for memory as long as this many would take to multiply.
    constexpr int64_t kMemoryBoundQueries = 8;
    const int64_t cycles = batch * heads * std::max(queries, kMemoryBoundQueries) * all.key.sizes[2] *
                           (depth + all.value.sizes[3]) / (2 * routines_.lanes);
    const State& state = call.state<State>();
    if (state.rounded) state.rounded->fill(all, routines_, pool_, Scratch::shared(call));
    const auto run_task = [&](int64_t task, int worker) {
      const int64_t head = task / blocks;
      const RoundedHead rounded =
          state.rounded ? state.rounded->head(Scratch::shared(call), head / (all.query.sizes[1] / all.key.sizes[1]))
                        : RoundedHead();
      attend(all, rounded, head / all.query.sizes[1], head % all.query.sizes[1],
             share(all.query.sizes[2], task % blocks, blocks, routines_.lanes), state.scratch.of(call, worker));
    };
    // Long tasks are handed out one by one, since causality makes them unequal.
    if (cycles / tasks > 8 * ThreadPool::kHandOverCycles) return pool_.run(tasks, run_task);
    pool_.split(tasks, cycles, [&](Range range, int worker) {
      for (int64_t task = range.begin; task < range.end; ++task) run_task(task, worker);
    });
  }

  std::string describe(Call& call) const override {
    const std::string how = call.state<State>().rounded ? fmt::format(", bfloat16 on {}", bfloat_->name) : "";
    return fmt::format("Attention to {}{}", call.out().shape, how);
  }

 private:
  // With fewer, rounding the keys and values costs more than it saves.
  static constexpr int64_t kFewestBfloatQueries = 32;

  struct State {
    std::optional<RoundedHeads> rounded;
    Scratch scratch;
  };

  template <class T>
  static ScoreOperand<T> score_operand(const StridedOperand& operand, int64_t row, int64_t head, int64_t query) {
    if (!operand.data) return {};
    return {operand.row<const T>(row, head, query), operand.strides[2], operand.strides[3]};
  }

  void attend(const FusedAttention::Operands& all, const RoundedHead& rounded, int64_t row, int64_t head, Range queries,
              float* scratch) const {
    constexpr int64_t kFar = int64_t{1} << 40;  // past every key
    const int64_t keys = all.key.sizes[2], group = head / (all.query.sizes[1] / all.key.sizes[1]);
    const int64_t length = all.lengths ? std::clamp<int64_t>(all.lengths[row], 0, keys) : keys;
    const int64_t place = queries.begin + keys - all.query.sizes[2];
    const Range band{attention_.window > 0 ? place - attention_.window + 1 : -kFar,
                     attention_.causal ? place + 1 : kFar};
    float totals[kMaxPanel];
    const QueryBlock block{.routines = &routines_,
                           .queries = {all.query.row<const float>(row, head, queries.begin), all.query.strides[2]},
                           .keys = {all.key.row<const float>(row, group, 0), all.key.strides[2]},
                           .values = {all.value.row<const float>(row, group, 0), all.value.strides[2]},
                           .rounded = rounded,
                           .y = {all.output.row<float>(row, head, queries.begin), all.output.strides[2]},
                           .count = queries.size(),
                           .depth = all.query.sizes[3],
                           .width = all.value.sizes[3],
                           .reach = {std::max<int64_t>(band.begin, 0), std::min(band.end + queries.size() - 1, length)},
                           .scale = static_cast<float>(attention_.scale),
                           .softcap = static_cast<float>(attention_.softcap),
                           .bias = score_operand<float>(all.bias, row, head, queries.begin),
                           .mask = score_operand<uint8_t>(all.mask, row, head, queries.begin),
                           .band = band,
                           .totals = totals,
                           .scratch = scratch};
    const bool is_few = block.count <= std::max(1, routines_.lanes / 4);
    (is_few ? by_rows_.run : in_lanes_.run)(block);
    settle(block, length > 0 ? length : keys);
  }

  // The outputs of queries whose weights are NaN, as they are if they saw no key.
  void settle(const QueryBlock& block, int64_t averaged_keys) const {
    const float* mean = nullptr;  // padding leaves many in a row with no key
    for (int64_t query = 0; query < block.count; ++query) {
      if (block.totals[query] > 0) continue;
      float* y = block.y[query];
      const bool is_empty = block.totals[query] == 0;
      const bool averages = is_empty && attention_.empty == Attention::Empty::mean && averaged_keys > 0;
      if (averages && mean) {
        std::copy_n(mean, block.width, y);
      } else if (averages) {
        routines_.reduce_columns(Binary::Add, block.values, y, averaged_keys, block.width,
                                 static_cast<float>(averaged_keys));
        mean = y;
      } else if (attention_.guard || averaged_keys == 0 || (is_empty && attention_.empty == Attention::Empty::zeros)) {
        std::fill_n(y, block.width, 0.0F);
      }
    }
  }

  Attention attention_;
  const NarrowKernel* bfloat_;
  AttendInLanes in_lanes_ = IsaTable<AttendInLanes>::of(routines_);
  AttendByRows by_rows_ = IsaTable<AttendByRows>::of(routines_);
};

class RotaryKernel final : public CpuKernel {
 public:
  RotaryKernel(const Node& node, Resources& resources)
      : CpuKernel(resources), is_interleaved_(node.attrs.flag("interleaved")) {}

  void run(Call& call) const override {
    const StridedOperand x = FusedRotary::x(call);
    const StridedOperand cos = StridedOperand::of(call.in(FusedRotary::kCos)),
                         sin = StridedOperand::of(call.in(FusedRotary::kSin));
    const int64_t size = x.sizes[3], distance = is_interleaved_ ? 1 : size / 2, step = is_interleaved_ ? 2 : 1;
    const Shape rows{x.sizes[0], x.sizes[1], x.sizes[2]};
    pool_.split(rows.count(), call.out().count(), [&](Range range, int) {
      Shape at = index_in(rows, range.begin);
      for (int64_t row = range.begin; row < range.end; ++row, advance(at, rows)) {
        const auto row_of = [&](const StridedOperand& operand) {
          return operand.row<const float>(at[0], at[1], at[2]);
        };
        const float *from = row_of(x), *c = row_of(cos), *s = row_of(sin);
        float* y = call.out().as<float>() + row * size;
        for (int64_t i = 0, j = distance; j < size; i += step, j += step) {
          y[i] = from[i] * c[i * cos.strides[3]] - from[j] * s[i * sin.strides[3]];
          y[j] = from[j] * c[j * cos.strides[3]] + from[i] * s[j * sin.strides[3]];
        }
      }
    });
  }

 private:
  bool is_interleaved_;
};

const KernelRegistration kKernels{
    {FusedAttention::kOp, make_float_kernel<AttentionKernel>},
    {FusedRotary::kOp, make_float_kernel<RotaryKernel>},
};

}  // namespace
}  // namespace treadle::core::cpu
