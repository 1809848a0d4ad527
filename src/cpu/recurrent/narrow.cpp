#include "cpu/recurrent/narrow.h"

#include <bit>
#include <cstring>

namespace treadle::core::cpu {

struct NarrowCellMatrix::Memory {
  Out accumulators;
  uint8_t* bytes;  // of one row
  float* factors;
  int32_t* row_sums;
  Rows<char> rows;
};

NarrowCellMatrix::NarrowCellMatrix(const Node& node, RecurrentInput which, int direction, int first_gate, int gates,
                                   const CellShape& shape, Resources& resources)
    : narrow_(narrow_routines(resources.routines)) {
  const Tensor& weights = *node.input(which)->constant();
  const int64_t columns = gates * shape.padded_units, first = direction * weights.shape[1] + first_gate * shape.units;
  const Floats& scales = node.attrs.reals(which == kRecurrentW ? "w_scales" : "r_scales");
  const Floats& zero_points = node.attrs.reals(which == kRecurrentW ? "w_zero_points" : "r_zero_points");
  depth_ = weights.shape[2];
  NarrowSource source{weights.dtype, weights.as<char>() + first * depth_ * size_of(weights.dtype), depth_, 1, columns};
  source.column_offset = [&](int64_t column) { return shape.source_row(gates, column) * depth_; };
  source.zero_point = [&](int64_t column) { return zero_points[first + shape.source_row(gates, column)]; };
  const DType packed = is_float(weights.dtype) ? DType::bf16 : DType::i8;
  matrix_ = NarrowMatrix(*find_microkernel(resources.routines, packed), resources, source);
  row_stride_ = round_up(matrix_.row_bytes(), kLineBytes);
  zeros_ = resources.weights.allocate(kStripColumns);
  scales_ = allocate<float>(resources.weights, columns);
  for (int64_t column = 0; column < columns; ++column) {
    const int64_t row = shape.source_row(gates, column);
    scales_[column] = row < 0 || scales.empty() ? 1 : static_cast<float>(scales[first + row]);
  }
}

int64_t NarrowCellMatrix::scratch_floats(int64_t rows) const {
  const int64_t row_floats = row_stride_ / 4;
  return kAccumulatorRows * kStripColumns + row_floats + round_up(rows, kAccumulatorRows) * (2 + row_floats);
}

NarrowCellMatrix::Memory NarrowCellMatrix::place(float* scratch, int64_t rows) const {
  rows = round_up(rows, kAccumulatorRows);
  float *bytes = scratch + kAccumulatorRows * kStripColumns, *factors = bytes + row_stride_ / 4;
  return {{scratch, kStripColumns},
          reinterpret_cast<uint8_t*>(bytes),
          factors,
          reinterpret_cast<int32_t*>(factors + rows),
          {reinterpret_cast<char*>(factors + 2 * rows), row_stride_}};
}

void NarrowCellMatrix::round_rows(const Gemm& gemm, const Memory& memory) const {
  const NarrowKernel& kernel = matrix_.kernel();
  const bool is_integer = !is_float(kernel.input);
  Staging staging = NarrowInput(kernel, is_integer ? DType::i8 : DType::f32, 0).staging;
  staging.rows = 1;
  staging.count = depth_;
  for (int64_t row = 0; row < gemm.rows; ++row) {
    staging.from = reinterpret_cast<const char*>(gemm.a[row]);
    staging.to = memory.rows[row];
    if (is_integer) {
      Extremes range;
      narrow_.cover(gemm.a[row], depth_, range);
      memory.factors[row] = std::max(-range.least, range.most) / 127;
      narrow_.quantize(gemm.a[row], memory.bytes, depth_, {DType::i8, memory.factors[row]});
      staging.from = reinterpret_cast<const char*>(memory.bytes);
    } else {
      std::memset(staging.to + 2 * depth_, 0, matrix_.row_bytes() - 2 * depth_);
    }
    kernel.stage(staging);
  }
  for (int64_t row = 0; matrix_.zero_points() != nullptr && row < gemm.rows; row += kernel.chunk_rows) {
    const int64_t rows = std::min<int64_t>(kernel.chunk_rows, gemm.rows - row);
    matrix_.sum_rows({.a = memory.rows[row], .a_stride = row_stride_, .rows = rows, .depth = matrix_.depth()},
                     memory.accumulators.data);
    for (int64_t i = 0; i < rows; ++i) memory.row_sums[row + i] = std::bit_cast<int32_t>(*memory.accumulators[i]);
  }
}

void NarrowCellMatrix::multiply(const Gemm& gemm, float* scratch, bool has_rows) const {
  const NarrowKernel& kernel = matrix_.kernel();
  const TileScope tiles(kernel);
  const Memory memory = place(scratch, gemm.rows);
  if (!has_rows) round_rows(gemm, memory);
  const int32_t zero_point = NarrowInput(kernel, DType::i8, 0).zero_point;
  const int64_t strips = divide_up(gemm.columns.size(), kStripColumns);
  for (int64_t i = 0; i < strips; ++i) {
    const int64_t within = (gemm.backwards ? strips - 1 - i : i) * kStripColumns, column = gemm.columns.begin + within;
    const Range strip{column, std::min(column + kStripColumns, gemm.columns.end)};
    const NarrowEpilogue epilogue{.scale = scales_ + column, .bias = gemm.bias ? gemm.bias + within : zeros_};
    PanelGemm panel = matrix_.begin_strip(gemm.backwards ? column - kStripColumns : strip.end, gemm.rows);
    panel.a_stride = row_stride_;
    for (int64_t row = 0; row < gemm.rows; row += kernel.chunk_rows) {
      panel.a = memory.rows[row];
      panel.rows = std::min<int64_t>(kernel.chunk_rows, gemm.rows - row);
      matrix_.multiply(panel, strip, memory.accumulators.data);
      if (!is_float(kernel.accumulator)) {
        narrow_.center({.accumulators = memory.accumulators,
                        .rows = panel.rows,
                        .columns = strip.size(),
                        .zero_point = zero_point,
                        .sums = matrix_.sums() + column,
                        .weight_zero_points = matrix_.zero_points() ? matrix_.zero_points() + column : nullptr,
                        .row_sums = {memory.row_sums + row, 1},
                        .factors = {memory.factors + row, 1}});
      }
      narrow_.finish(epilogue, {.accumulators = memory.accumulators,
                                .rows = panel.rows,
                                .columns = strip.size(),
                                .residual = reinterpret_cast<const char*>(gemm.addend.from(row, within).data),
                                .residual_stride = gemm.addend.stride,
                                .y = reinterpret_cast<char*>(gemm.c[row] + within),
                                .y_stride = gemm.c.stride});
    }
  }
}

}  // namespace treadle::core::cpu
