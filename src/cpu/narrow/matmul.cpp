// A batch of integer GEMMs whose right operands are packed in each call, as in quantised attention.
#include <bit>
#include <cstring>

#include "cpu/narrow/byte_ops.h"
#include "cpu/narrow/matrix.h"

namespace treadle::core::cpu {
namespace {

// Interleaves up to kGroup rows of bytes, made signed, and adds them to their columns' sums.
template <int kGroup>
void interleave(Rows<const uint8_t> from, int64_t rows, int64_t columns, uint8_t flip, int8_t* __restrict to,
                int32_t* __restrict sums) {
  constexpr int64_t kRun = 16;  // a fixed length, which the compiler makes vectors of
  int64_t done = 0;
  for (; rows == kGroup && done + kRun <= columns; done += kRun) {
    uint8_t run[kGroup][kRun];
    for (int k = 0; k < kGroup; ++k) std::memcpy(run[k], from[k] + done, kRun);
    for (int64_t n = 0; n < kRun; ++n) {
#pragma GCC unroll 4
      for (int k = 0; k < kGroup; ++k)
        sums[done + n] += to[(done + n) * kGroup + k] = static_cast<int8_t>(run[k][n] ^ flip);
    }
  }
  for (int64_t k = 0; k < rows; ++k) {
    for (int64_t n = done; n < columns; ++n) sums[n] += to[n * kGroup + k] = static_cast<int8_t>(from[k][n] ^ flip);
  }
}

class ByteMatMulKernel final : public CpuKernel {
 public:
  ByteMatMulKernel(const Node& node, Resources& resources)
      : CpuKernel(resources),
        kernel_(*find_microkernel(routines_, DType::i8)),
        narrow_(narrow_routines(routines_)),
        op_(ByteOp::of(node)),
        left_(kernel_, op_.inputs[0].dtype, op_.inputs[0].zero_point),
        flip_(op_.inputs[1].dtype == DType::u8 ? 0x80 : 0),
        right_zero_point_(op_.inputs[1].zero_point - flip_) {
    zero_points_.fill(right_zero_point_);
    scales_.fill(op_.inputs[0].scale * op_.inputs[1].scale);
  }

  size_t bind(Call& call) const override {
    State& s = call.state<State>();
    const Shape& left = call.in(0).shape;
    s.batch = call.in(1).shape.count(0, left.rank() - 2);
    s.rows = left[left.rank() - 2];
    s.depth = left.back();
    s.columns = call.out().shape.back();
    s.padded_depth = round_up(s.depth, kernel_.depth_step);
    s.padded_columns = round_up(s.columns, kStripColumns);
    s.staged_stride = skewed_stride(s.padded_depth * size_of(kernel_.input));
    return s.scratch.plan((s.batch + 1) * s.matrix_bytes() / 4,
                          kAccumulatorRows * (kStripColumns + s.staged_stride / 4), pool_.threads());
  }

  void run(Call& call) const override {
    const State& s = call.state<State>();
    if (call.out().count() == 0) return;
    const int64_t panels = divide_up(s.columns, kernel_.panel), chunks = divide_up(s.rows, kernel_.chunk_rows);
    pool_.split(s.batch * panels, call.in(1).count() / 2, [&](Range part, int) {
      for (int64_t i = part.begin; i < part.end; ++i) pack_panel(call, i / panels, i % panels * kernel_.panel);
    });
    std::memset(matrix(call, s.batch), 1, s.padded_depth * kernel_.lanes);
    const int64_t cycles = call.out().count() * (s.padded_depth / kernel_.depth_per_cycle + kEpilogueCycles);
    pool_.split(call.out().count() / (s.rows * s.columns) * chunks, cycles / kernel_.lanes,
                [&](Range part, int worker) {
                  const TileScope tiles(kernel_);
                  for (int64_t i = part.begin; i < part.end; ++i)
                    multiply_chunk(call, i / chunks, i % chunks * kernel_.chunk_rows, s.scratch.of(call, worker));
                });
  }

  std::string describe(Call& call) const override {
    return fmt::format("QuantizedMatMul {} to {}, on {}", call.state<State>().depth, call.out().shape, kernel_.name);
  }

 private:
  static constexpr int64_t kEpilogueCycles = 12;

  // Shared scratch holds each right operand's panels and then its columns' sums; after the last, a panel of ones.
  struct State {
    int64_t batch;  // of the right operand
    int64_t rows, depth, columns, padded_depth, padded_columns, staged_stride;
    Scratch scratch;

    int64_t matrix_bytes() const { return padded_columns * (padded_depth + 4); }
  };

  static char* matrix(Call& call, int64_t index) {
    return reinterpret_cast<char*>(Scratch::shared(call)) + index * call.state<State>().matrix_bytes();
  }
  static int32_t* column_sums(Call& call, int64_t index) {
    const State& s = call.state<State>();
    return reinterpret_cast<int32_t*>(matrix(call, index) + s.padded_columns * s.padded_depth);
  }
  // Which of an operand's matrices is broadcast to this one of the output's.
  static int64_t matrix_for(Call& call, int operand, int64_t result) {
    const Shape &own = call.in(operand).shape, &all = call.out().shape;
    int64_t index = 0, stride = 1;
    for (int axis = all.rank() - 3; axis >= 0; result /= all[axis], stride *= own[axis--])
      index += result % own[axis] * stride;
    return index;
  }
  int64_t panel_width(const State& s, int64_t column) const {
    return std::min<int64_t>(kernel_.panel, round_up(s.columns - column, kernel_.lanes));
  }

  void pack_panel(Call& call, int64_t index, int64_t column) const {
    const State& s = call.state<State>();
    const int64_t width = panel_width(s, column), columns = std::min(width, s.columns - column);
    auto* panel = reinterpret_cast<int8_t*>(matrix(call, index) + column * s.padded_depth);
    int32_t* sums = column_sums(call, index) + column;
    std::memset(panel, 0, width * s.padded_depth);
    std::fill_n(sums, width, -right_zero_point_ * static_cast<int32_t>(s.depth));
    const auto from = Rows<const uint8_t>{call.in(1).as<uint8_t>(), s.columns}.from(index * s.depth, column);
    for (int64_t k = 0; k < s.depth; k += kernel_.group) {
      const int64_t rows = std::min<int64_t>(kernel_.group, s.depth - k);
      (kernel_.group == 4 ? interleave<4> : interleave<2>)(from.from(k), rows, columns, flip_, panel + k * width, sums);
    }
  }

  void multiply_chunk(Call& call, int64_t result, int64_t first, float* scratch) const {
    const State& s = call.state<State>();
    const int64_t index = matrix_for(call, 1, result);
    const int64_t rows = std::min<int64_t>(kernel_.chunk_rows, s.rows - first), row = result * s.rows + first;
    const Out accumulators{scratch, kStripColumns};
    Staging staging = left_.staging;
    staging.from = call.in(0).as<char>() + (matrix_for(call, 0, result) * s.rows + first) * s.depth;
    staging.from_stride = staging.count = s.depth;
    staging.to = reinterpret_cast<char*>(accumulators[kAccumulatorRows]);
    staging.to_stride = s.staged_stride;
    staging.rows = rows;
    kernel_.stage(staging);
    const int64_t size = size_of(kernel_.input);
    for (int64_t i = 0; i < rows && s.padded_depth > s.depth; ++i)
      std::memset(staging.to + i * s.staged_stride + s.depth * size, 0, (s.padded_depth - s.depth) * size);

    const auto multiply = [&](const char* panel, int64_t width, float* to) {
      PanelGemm gemm{
          staging.to, s.staged_stride, rows, panel, s.padded_depth, width, reinterpret_cast<char*>(to), panel, 0};
      kernel_.multiply(gemm);
    };
    std::array<int32_t, kAccumulatorRows> row_sums{};
    if (right_zero_point_ != 0) {
      multiply(matrix(call, s.batch), kernel_.lanes, scratch);
      for (int64_t i = 0; i < rows; ++i) row_sums[i] = std::bit_cast<int32_t>(*accumulators[i]);
    }
    const float one = 1;
    const NarrowEpilogue epilogue{.scale = scales_.data(), .bias = zeros_.data(), .output = op_.output};
    for (int64_t strip = 0; strip < s.columns; strip += kStripColumns) {
      const int64_t columns = std::min(kStripColumns, s.columns - strip);
      for (int64_t n = 0; n < columns; n += kernel_.panel)
        multiply(matrix(call, index) + (strip + n) * s.padded_depth, panel_width(s, strip + n), scratch + n);
      narrow_.center({accumulators,
                      rows,
                      columns,
                      left_.zero_point,
                      column_sums(call, index) + strip,
                      right_zero_point_ != 0 ? zero_points_.data() : nullptr,
                      {row_sums.data(), 1},
                      {&one, 0}});
      char* y = call.out().as<char>() + (row * s.columns + strip) * size_of(op_.output.dtype);
      narrow_.finish(epilogue, {accumulators, rows, 0, columns, nullptr, 0, y, s.columns});
    }
  }

  const NarrowKernel& kernel_;
  NarrowRoutines narrow_;
  ByteOp op_;
  NarrowInput left_;
  uint8_t flip_;
  int32_t right_zero_point_;  // once it is signed
  std::array<int32_t, kStripColumns> zero_points_;
  std::array<float, kStripColumns> scales_, zeros_{};
};

const KernelRegistration kKernels{{ByteOp::kMatMul, make_kernel<ByteMatMulKernel>}};

}  // namespace
}  // namespace treadle::core::cpu
