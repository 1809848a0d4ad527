#pragma once

#include <functional>
#include <type_traits>

#include "cpu/kernel.h"
#include "lower/ops.h"

// What the kernels built on a GEMM share: packing, blocking for the cache and splitting over threads.
namespace treadle::core::cpu {

// For a FusedConv or a Dense, whose weights and bias are packed at load.
class PackedKernel : public CpuKernel {
 public:
  Use use(int input) const override {
    return input == lower::kGemmWeights || input == lower::kGemmBias ? Use::shape : Use::data;
  }

 protected:
  using CpuKernel::CpuKernel;
};

// Weights in any layout: element (k, n) is data[row_offsets[k] + column_offset(n)], or zero if the latter is negative.
struct MatrixSource {
  const float* data;
  Ints row_offsets;
  int64_t columns;
  std::function<int64_t(int64_t)> column_offset;

  // With rows and columns evenly spaced.
  static MatrixSource strided(const float* data, int64_t depth, int64_t row_stride, int64_t columns,
                              int64_t column_stride);
};

inline int64_t packed_floats(const Routines& routines, int64_t depth, int64_t columns) {
  return depth * round_up(columns, routines.lanes);
}
// Writes one panel, whose first column is `column`.
void pack_panel(const Routines& routines, const MatrixSource& source, int64_t column, float* to);
Matrix pack(const Routines& routines, const MatrixSource& source, float* to);
Matrix pack(Resources& resources, const MatrixSource& source);  // into the weight store
// `count` elements of a bias from `first` on, padded to whole vectors. Zeros if it is absent.
const float* pack_bias(Resources& resources, const Value* bias, int64_t first, int64_t count);

// Starts to fetch floats: to read them or, if they are not const, to write them.
template <class T>
void prefetch(T* data, int64_t count) {
  for (int64_t i = 0; i < count; i += kLine) __builtin_prefetch(data + i, std::is_const_v<T> ? 0 : 1);
}

// The sizes of a GEMM: [rows, depth] by [depth, columns].
struct GemmSize {
  int64_t rows, depth, columns;

  int64_t cycles(const Microkernel& kernel) const;
};

// The most rows to take through all the panels at once, so that they stay in the cache.
inline constexpr int64_t kMaxBlockRows = 32 * kTileRows;
int64_t block_rows(int64_t depth);

// body(block) over nearly equal blocks of at most `most` rows, which is a multiple of kTileRows.
template <class Body>
void for_blocks(Range rows, int64_t most, const Body& body) {
  if (rows.size() <= most) return body(rows);
  const int64_t blocks = divide_up(rows.size(), most);
  for (int64_t i = 0; i < blocks; ++i) {
    const Range block = share(rows.size(), i, blocks, kTileRows);
    body(Range{rows.begin + block.begin, rows.begin + block.end});
  }
}

// Runs some rows and columns of a GEMM whose operands are described whole, a block of rows at a time.
void multiply_part(const Routines& routines, const Gemm& whole, Range rows, Range columns);

// A GEMM's output, cut into tasks.
class Partition {
 public:
  Partition() = default;
  // `block` rows share one reading of the weights. If `rows_cost_extra`, every task prepares its rows for itself.
  Partition(const Microkernel& kernel, int threads, GemmSize size, int64_t block, bool rows_cost_extra = false);
  // For work that cannot be cut by columns.
  static Partition by_rows(int threads, int64_t rows, int64_t columns, int64_t cycles);

  int64_t tasks() const { return row_parts_ * column_parts_; }
  Range rows(int64_t task) const { return share(rows_, column_parts_ == 1 ? task : task % row_parts_, row_parts_); }
  Range columns(int64_t task) const {
    return share(columns_, row_parts_ == 1 ? task : task / row_parts_, column_parts_, panel_);
  }
  std::string describe() const { return fmt::format("{}x{} tasks", row_parts_, column_parts_); }

 private:
  int64_t rows_ = 0, columns_ = 0, panel_ = 1, row_parts_ = 1, column_parts_ = 1;
};

}  // namespace treadle::core::cpu
