// Convolutions and dense layers in int8 or bfloat16. A block of rows is gathered into the microkernel's input type,
// unless it can be read in place, and passes through one strip of the weights after another. The accumulators of a few
// rows at a time go through the epilogue while they are in the nearest cache.
#include <bit>

#include "cpu/machine.h"
#include "cpu/narrow/gather.h"
#include "cpu/narrow/layer.h"

namespace treadle::core::cpu {
namespace {

using namespace lower;

constexpr int64_t kAccumulatorFloats = kAccumulatorRows * kStripColumns;
// A block's rows fill this share of the L2 cache, within these bounds.
constexpr int64_t kCacheShare = 4, kMinBlockChunks = 2, kMaxBlockChunks = 8;

class NarrowGemmKernel final : public NarrowLayer {
 public:
  NarrowGemmKernel(const Node& node, Resources& resources, const NarrowKernel& kernel)
      : NarrowLayer(node, resources), kernel_(kernel), columns_(channels_ / gemm_.groups) {
    const Tensor& weights = *node.input(kGemmWeights)->constant();
    depth_ = weights.count() / channels_;
    for (int64_t group = 0; group < gemm_.groups; ++group)
      groups_.emplace_back(kernel, resources, weights_of(node, gemm_, weights, group));
    staged_stride_ = skewed_stride(groups_[0].row_bytes());
    const int64_t chunks = cache_floats() * 4 / kCacheShare / staged_stride_ / kernel.chunk_rows;
    block_ = std::clamp(chunks, kMinBlockChunks, kMaxBlockChunks) * kernel.chunk_rows;
    if (is_float(kernel.accumulator)) return;
    centers_ = node.input(kGemmDynamicScale) ||
               std::ranges::any_of(groups_, [](const NarrowMatrix& group) { return group.zero_points() != nullptr; });
    if (centers_) return;
    auto* offsets = allocate<int32_t>(resources.weights, channels_);
    const NarrowInput input(kernel, node.input(kGemmX)->dtype(), gemm_.x_zero_point);
    for (int64_t n = 0; n < channels_; ++n) offsets[n] = -input.zero_point * groups_[n / columns_].sums()[n % columns_];
    epilogue_.offsets = offsets;
  }

  size_t bind(Call& call) const override {
    State& state = call.state<State>();
    const View& x = call.in(kGemmX);
    const Shape image = gemm_.is_conv ? x.shape : Shape{1, 1, x.count() / depth_, depth_};
    Geometry& g = state.geometry = Geometry::of(image, gemm_.window, channels_);
    const auto is_plain = [](const Extent& axis) {
      return axis.window.size == 1 && axis.window.stride == 1 && axis.out == axis.in;
    };
    const bool is_pointwise = is_plain(g.y) && is_plain(g.x);
    if (is_pointwise) g = Geometry::of({1, 1, g.pixels(), g.in_channels}, {}, channels_);
    state.reads_in_place = is_pointwise && x.dtype == kernel_.input && groups_[0].depth() == depth_;
    const GemmSize size{g.pixels(), depth_, columns_};
    const int64_t cycles = gemm_.groups * size.cycles(kernel_);
    const int threads = pool_.threads_for(cycles);
    state.partition = gemm_.groups > 1 ? Partition::by_rows(threads, size.rows, columns_, cycles)
                                       : Partition(kernel_, threads, size, block_, !state.reads_in_place);
    const int64_t staged = std::min(block_, round_up(size.rows, kAccumulatorRows)) * staged_stride_ / 4;
    return state.scratch.plan(0, kAccumulatorFloats + kMaxBlockChunks * kAccumulatorRows + staged,
                              std::min<int64_t>(pool_.threads(), state.partition.tasks()));
  }

  void run(Call& call) const override {
    const State& state = call.state<State>();
    const Levels levels = input_levels(call);
    const NarrowInput input(kernel_, levels.dtype, levels.zero_point);
    pool_.run(state.partition.tasks(), [&](int64_t task, int worker) {
      const Range rows = state.partition.rows(task), columns = state.partition.columns(task);
      if (rows.size() == 0 || columns.size() == 0) return;
      const TileScope tiles(kernel_);
      const Job job{call, state, input, levels.scale, state.scratch.of(call, worker)};
      const int64_t block = round_up(divide_up(rows.size(), divide_up(rows.size(), block_)), kernel_.tile_rows);
      for (int64_t first = rows.begin; first < rows.end; first += block) {
        for (int64_t group = 0; group < gemm_.groups; ++group)
          multiply_block(job, group, {first, std::min(first + block, rows.end)}, columns);
      }
    });
  }

  std::string describe(Call& call) const override {
    const std::string layer =
        gemm_.is_conv ? fmt::format("Conv {}x{}", gemm_.window[0].size, gemm_.window[1].size) : "Dense";
    return fmt::format("{}{} {} to {}, {} on {}, {}", is_float(kernel_.weights) ? "" : "Quantized", layer,
                       call.in(kGemmX).shape.back(), call.out().shape, kernel_.weights, kernel_.name,
                       call.state<State>().partition.describe());
  }

 private:
  struct State {
    Geometry geometry;
    bool reads_in_place;
    Partition partition;
    Scratch scratch;
  };

  struct Job {
    const Call& call;
    const State& state;
    const NarrowInput& input;
    float input_scale;
    float* scratch;  // the accumulators, the sums of a block's rows, then those rows

    int32_t* row_sums() const { return reinterpret_cast<int32_t*>(scratch + kAccumulatorFloats); }
    char* staged() const { return reinterpret_cast<char*>(row_sums() + kMaxBlockChunks * kAccumulatorRows); }
  };

  Rows<const char> read_rows(const Job& job, int64_t group, Range rows) const {
    const Geometry& g = job.state.geometry;
    const View& x = job.call.in(kGemmX);
    const int64_t channels = g.in_channels / gemm_.groups;
    if (job.state.reads_in_place && rows.begin + round_up(rows.size(), kernel_.row_step) <= g.pixels())
      return Rows<const char>{x.as<char>(), g.in_channels}.from(rows.begin, group * channels);
    const Rows<char> staged{job.staged(), staged_stride_};
    WindowGather(kernel_, job.input, g, x, {group * channels, (group + 1) * channels})
        .run(rows, staged, groups_[group].row_bytes());
    return staged;
  }

  void multiply_block(const Job& job, int64_t group, Range rows, Range columns) const {
    const NarrowMatrix& weights = groups_[group];
    const Rows<const char> a = read_rows(job, group, rows);
    const Out accumulators{job.scratch, kStripColumns};
    for (int64_t column = columns.begin; column < columns.end; column += kStripColumns) {
      const Range strip{column, std::min(column + kStripColumns, columns.end)};
      PanelGemm gemm = weights.begin_strip(strip.end, rows.size());
      gemm.a_stride = a.stride;
      for (int64_t row = 0; row < rows.size(); row += kernel_.chunk_rows) {
        gemm.a = a[row];
        gemm.rows = std::min<int64_t>(kernel_.chunk_rows, rows.size() - row);
        if (weights.zero_points() != nullptr && column == columns.begin) {
          weights.sum_rows(gemm, accumulators.data);
          for (int64_t i = 0; i < gemm.rows; ++i) job.row_sums()[row + i] = std::bit_cast<int32_t>(*accumulators[i]);
        }
        const Range own_rows{rows.begin + row, rows.begin + row + gemm.rows};
        const Range own_columns{group * columns_ + strip.begin, group * columns_ + strip.end};
        prefetch_tile(job.call, own_rows, own_columns);
        weights.multiply(gemm, strip, accumulators.data);
        if (centers_) {
          narrow_.center({.accumulators = accumulators,
                          .rows = gemm.rows,
                          .columns = strip.size(),
                          .zero_point = job.input.zero_point,
                          .sums = weights.sums() + column,
                          .weight_zero_points = weights.zero_points() ? weights.zero_points() + column : nullptr,
                          .row_sums = {job.row_sums() + row, 1},
                          .factors = {&job.input_scale, 0}});
        }
        finish(job.call, accumulators, own_rows, own_columns);
      }
    }
  }

  const NarrowKernel& kernel_;
  int64_t columns_, depth_;  // of one group
  int64_t staged_stride_, block_;
  std::vector<NarrowMatrix> groups_;
  bool centers_ = false;  // the zero points' share of the accumulators is not constant
};

}  // namespace

std::unique_ptr<Kernel> make_narrow_gemm(const Node& node, Resources& resources, const NarrowKernel& kernel) {
  return std::make_unique<NarrowGemmKernel>(node, resources, kernel);
}

}  // namespace treadle::core::cpu
