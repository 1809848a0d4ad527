#pragma once

// The start and the end of sums in the tensor cores' layout. Of a unit's 16 rows, a thread has row lane / 4 and the
// one 8 below it, and 8 values in each. Defines: HAS_RESIDUAL and RESIDUAL, its type; ALIGNED, whether the channels
// are whole runs; POOL_ROWS and POOL_COLUMNS.
#include "cuda/conv/packs.cuh"

constexpr int kRun = 16 / sizeof(Y), kAccess = ALIGNED ? kRun : 1;
constexpr int kUnitSums = 16;
constexpr int kPoolSize = POOL_ROWS * POOL_COLUMNS;

// A thread's values are counted through all units of a row. This gives a value's place among the thread's sums...
constexpr int sum_index(int lower, int value) { return value / 2 * 4 + lower * 2 + value % 2; }
// ...and this its channel, from the thread's first.
constexpr int channel_index(int value) { return value / kRun * 4 * kRun + value % kRun; }

__forceinline__ int first_channel(int column) { return column + threadIdx.x % 4 * kRun; }

// The output pixel that a row belongs to, and its place in that pixel's pooling block. A block's rows fall to one
// thread or, if there are four, to two that are 4 lanes apart.
struct RowPlace {
  int pixel, row = 0, column = 0;
};

constexpr RowPlace place_of(int row) {
  const int lower = row >> 3 & 1, pair = (row >> 4) * 8 + (row & 7);
  if (kPoolSize == 1) return {row};
  if (kPoolSize == 4) return {pair >> 1, lower, pair & 1};
  return POOL_ROWS == 2 ? RowPlace{pair, lower, 0} : RowPlace{pair, 0, lower};
}

// Where a thread's first channel of a row lies in the output, and how many channels the output has from there on.
struct OutputRow {
  int64_t offset;
  int room;

  static __forceinline__ OutputRow at(int64_t pixel_offset, bool exists, int column, const Epilogue& out) {
    return {pixel_offset + first_channel(column), exists ? out.channels - first_channel(column) : 0};
  }
};

using OutputRows = Pack<OutputRow, 2>;

// Sums start as the bias and the residual, whose latency then overlaps that of the first operands.
template <int kUnits>
__forceinline__ void start_sums(float* sums, const Epilogue& out, const float* bias, const OutputRows& rows,
                                int column) {
  using Residuals = Pack<RESIDUAL, kAccess>;
  constexpr int kValues = kUnits * 8;
  Residuals residuals[kValues / kAccess][2];
#pragma unroll
  for (int i = 0; HAS_RESIDUAL && i < 2 * kValues / kAccess; ++i) {
    const OutputRow& row = rows.at[i % 2];
    const int channel = channel_index(i / 2 * kAccess);
    const RESIDUAL* from = static_cast<const RESIDUAL*>(out.residual) + row.offset + channel;
    residuals[i / 2][i % 2] = load_if(channel < row.room, reinterpret_cast<const Residuals*>(from));
  }
#pragma unroll
  for (int first = 0; first < kValues; first += 4) {
    const float4 loaded = __ldg(reinterpret_cast<const float4*>(bias + first_channel(column) + channel_index(first)));
    const float four[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int lower = i / 4, value = first + i % 4;
      float& sum = sums[sum_index(lower, value)] = four[i % 4];
      if (HAS_RESIDUAL) sum += widen(residuals[value / kAccess][lower].at[value % kAccess]);
    }
  }
}

__forceinline__ Pack<Y, kRun> finished_run(const float* sums, int lower, int first, const Epilogue& out) {
  float values[kRun];
#pragma unroll
  for (int i = 0; i < kRun; ++i) values[i] = sums[sum_index(lower, first + i)];
  return activated(values, out);
}

__forceinline__ void store_run(const Pack<Y, kRun>& run, int first, const OutputRow& row, const Epilogue& out) {
  Y* to = static_cast<Y*>(out.y) + row.offset + channel_index(first);
  if constexpr (ALIGNED) {
    if (channel_index(first) < row.room) *reinterpret_cast<uint4*>(to) = __builtin_bit_cast(uint4, run);
  } else {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (channel_index(first) + i < row.room) to[i] = run.at[i];
    }
  }
}

// The whole warp calls it.
template <int kUnits>
__forceinline__ void finish_sums(const float* sums, const Epilogue& out, const OutputRows& rows) {
#pragma unroll
  for (int first = 0; first < kUnits * 8; first += kRun) {
    Pack<Y, kRun> upper = finished_run(sums, 0, first, out);
    const Pack<Y, kRun> lower = finished_run(sums, 1, first, out);
    if constexpr (kPoolSize > 1) upper = extremes<true>(upper, lower);
    if constexpr (kPoolSize == 4) {
      auto other = __builtin_bit_cast(Bits<16>, upper);
#pragma unroll
      for (uint32_t& word : other.words.at) word = __shfl_xor_sync(~0U, word, 4);
      upper = extremes<true>(upper, __builtin_bit_cast(Pack<Y, kRun>, other));
    }
    if (kPoolSize < 4 || (threadIdx.x & 4) == 0) store_run(upper, first, rows.at[0], out);
    if constexpr (kPoolSize == 1) store_run(lower, first, rows.at[1], out);
  }
}
