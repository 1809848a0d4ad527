#include "cpu/gemm.h"

#include <array>
#include <cstring>

#include "cpu/machine.h"

namespace treadle::core::cpu {
namespace {

// With fewer rows than this, the weights arrive more slowly than they are multiplied.
constexpr int64_t kWeightBoundRows = 3;
// To finish and store one vector of accumulators.
constexpr int64_t kEpilogueCycles = 2;
// To fetch one cache line of weights from beyond the core's own cache.
constexpr int64_t kWeightLineCycles = 2;
// A task is worth this many hand-overs or more.
constexpr int64_t kHandOversPerTask = 16;
constexpr int64_t kMaxTasksPerThread = 8;
// Fewer rows than this do not repay a pass over the weights.
constexpr int64_t kMinBlockRows = 10 * kTileRows;

// A long job gets several tasks a thread, so that threads which finish early have some to take over.
int64_t tasks_per_thread(int64_t thread_cycles) {
  return std::clamp<int64_t>(thread_cycles / (kHandOversPerTask * ThreadPool::kHandOverCycles), 1, kMaxTasksPerThread);
}

// Four floats at each of four offsets become a column.
void transpose_square(const float* from, const int64_t* offsets, Out to) {
  using Four = float __attribute__((vector_size(16)));
  Four x[4];
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) std::memcpy(&x[i], from + offsets[i], sizeof(Four));
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const Four row{x[0][i], x[1][i], x[2][i], x[3][i]};
    std::memcpy(to[i], &row, sizeof row);
  }
}

}  // namespace

MatrixSource MatrixSource::strided(const float* data, int64_t depth, int64_t row_stride, int64_t columns,
                                   int64_t column_stride) {
  Ints offsets(depth);
  for (int64_t k = 0; k < depth; ++k) offsets[k] = k * row_stride;
  return {data, std::move(offsets), columns, [column_stride](int64_t n) { return n * column_stride; }};
}

void pack_panel(const Routines& routines, const MatrixSource& source, int64_t column, float* to) {
  const int64_t width = std::min<int64_t>(routines.panel, round_up(source.columns - column, routines.lanes));
  const int64_t depth = std::ssize(source.row_offsets);
  std::array<int64_t, kMaxPanel> offsets;
  for (int64_t n = 0; n < width; ++n) offsets[n] = column + n < source.columns ? source.column_offset(column + n) : -1;
  // In squares, since one side or the other is read with a long stride.
  for (int64_t first = 0; first < depth; first += kLine) {
    const int64_t end = std::min(depth, first + kLine);
    const int64_t* rows = source.row_offsets.data();
    const bool is_run = end - first == kLine && std::adjacent_find(rows + first, rows + end, [](int64_t a, int64_t b) {
                                                  return b != a + 1;
                                                }) == rows + end;
    int64_t n = 0;
    for (; is_run && n + 4 <= width && std::min({offsets[n], offsets[n + 1], offsets[n + 2], offsets[n + 3]}) >= 0;
         n += 4) {
      for (int64_t k = first; k < end; k += 4)
        transpose_square(source.data + rows[k], &offsets[n], {to + k * width + n, width});
    }
    for (; n < width; ++n) {
      for (int64_t k = first; k < end; ++k) to[k * width + n] = offsets[n] < 0 ? 0 : source.data[rows[k] + offsets[n]];
    }
  }
}

Matrix pack(const Routines& routines, const MatrixSource& source, float* to) {
  const int64_t depth = std::ssize(source.row_offsets);
  for (int64_t column = 0; column < source.columns; column += routines.panel) {
    pack_panel(routines, source, column, to + column * depth);
  }
  return {to, depth, source.columns};
}

Matrix pack(Resources& resources, const MatrixSource& source) {
  const Routines& routines = resources.routines;
  const int64_t depth = std::ssize(source.row_offsets);
  float* to = resources.weights.allocate(packed_floats(routines, depth, source.columns));
  const auto pack_range = [&](Range columns, int) {
    for (int64_t column = columns.begin; column < columns.end; column += routines.panel) {
      pack_panel(routines, source, column, to + column * depth);
    }
  };
  resources.pool.split(source.columns, depth * source.columns / 16, pack_range, routines.panel);
  return {to, depth, source.columns};
}

const float* pack_bias(Resources& resources, const Value* bias, int64_t first, int64_t count) {
  float* to = resources.weights.allocate(count);
  for (int64_t i = 0; bias != nullptr && i < count; ++i) to[i] = static_cast<float>(bias->constant()->get(first + i));
  return to;
}

int64_t GemmSize::cycles(const Microkernel& kernel) const {
  const int64_t multiplying = std::max(rows, kWeightBoundRows) * depth / kernel.depth_per_cycle;
  return divide_up(columns, kernel.lanes) * (multiplying + kEpilogueCycles * rows);
}

int64_t block_rows(int64_t depth) {
  const int64_t rows = cache_floats() / 4 / std::max<int64_t>(depth, 1);
  return std::clamp<int64_t>(round_up(rows, kTileRows), kMinBlockRows, kMaxBlockRows);
}

void multiply_part(const Routines& routines, const Gemm& whole, Range rows, Range columns) {
  Gemm part = whole;
  part.columns = columns;
  if (whole.bias != nullptr) part.bias += columns.begin;
  for_blocks(rows, rows.size() <= kTileRows ? kTileRows : block_rows(whole.b.depth), [&](Range block) {
    part.a = whole.a.from(block.begin);
    part.rows = block.size();
    part.c = whole.c.from(block.begin, columns.begin);
    part.addend = whole.addend.from(block.begin, columns.begin);
    if (part.rows == 1) {  // too little work to hide the wait for lines that another core holds
      prefetch(part.a.data, part.b.depth);
      prefetch(part.c.data, columns.size());
    }
    routines.multiply(part);
  });
}

Partition::Partition(const Microkernel& kernel, int threads, GemmSize size, int64_t block, bool rows_cost_extra)
    : rows_(size.rows), columns_(size.columns), panel_(kernel.panel) {
  if (threads == 1) return;
  // A task's time: its arithmetic, then its weights and rows, which come from beyond its own cache. Rows that are
  // shared were mostly written by another core, and cost the more.
  const int64_t panels = divide_up(columns_, panel_);
  int64_t best = std::numeric_limits<int64_t>::max();
  for (int64_t parts = 1; parts <= std::min<int64_t>(threads, panels); ++parts) {
    const int64_t row_parts = std::min(threads / parts, rows_);
    const GemmSize task{divide_up(rows_, row_parts), size.depth, share(columns_, 0, parts, panel_).size()};
    const int64_t row_cost = (parts == 1 ? 1 : 2) * (rows_cost_extra ? 2 : 1);
    const int64_t depth_bytes = size.depth * size_of(kernel.weights);
    const int64_t fetching = depth_bytes * (kWeightLineCycles * task.columns + row_cost * task.rows) / kLineBytes;
    const int64_t cycles = task.cycles(kernel) + fetching;
    if (cycles >= best) continue;
    best = cycles;
    row_parts_ = row_parts;
    column_parts_ = parts;
  }
  const int64_t spare = tasks_per_thread(best);
  if (const int64_t blocks = divide_up(rows_, row_parts_ * block); blocks > 1) {
    row_parts_ *= std::min(spare, blocks);
  } else if (!rows_cost_extra && column_parts_ > 1) {
    column_parts_ *= std::min(spare, panels / column_parts_);
  }
}

Partition Partition::by_rows(int threads, int64_t rows, int64_t columns, int64_t cycles) {
  Partition partition;
  partition.rows_ = rows;
  partition.columns_ = columns;
  if (threads > 1) partition.row_parts_ = std::min(rows, threads * tasks_per_thread(cycles / threads));
  return partition;
}

}  // namespace treadle::core::cpu
